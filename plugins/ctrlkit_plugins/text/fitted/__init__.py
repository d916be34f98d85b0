"""The bundled weights of small models. docs/reference/models.md lists their training data and commands."""

from pathlib import Path

WEIGHTS_DIRECTORY = Path(__file__).parent
