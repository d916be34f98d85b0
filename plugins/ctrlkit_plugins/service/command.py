"""The subcommand `ctrl-run serve`."""

import argparse
import os

import attrs

from ctrlkit import Recipe, UsageError
from ctrlkit.toolkit import Subcommand, require, show
from ctrlkit_plugins.service.config import TOKEN_VARIABLE, ServiceConfig

_FLAG_FIELDS = [field for field in attrs.fields(ServiceConfig) if "help" in field.metadata]


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    for field in _FLAG_FIELDS:
        flag, help_text = f"--{field.name.replace('_', '-')}", field.metadata["help"]
        if isinstance(field.default, tuple):
            parser.add_argument(flag, action="append", default=[], metavar="NAME", help=help_text)
        else:
            help_text += " (default: %(default)s)"
            metavar = "ADDRESS" if field.type is str else "N"
            parser.add_argument(flag, type=type(field.default), default=field.default, metavar=metavar, help=help_text)


def _run_service(recipe: Recipe, arguments: argparse.Namespace) -> int:
    for module in ("fastapi", "uvicorn", "python_multipart"):
        require(module, "service")
    from ctrlkit_plugins.service.server import Service

    flags = {field.name: getattr(arguments, field.name) for field in _FLAG_FIELDS}
    try:
        config = ServiceConfig(**flags, token=os.environ.get(TOKEN_VARIABLE, "").strip() or None)
    except ValueError as error:
        raise UsageError(str(error)) from None
    service = Service(recipe, config)
    # A token that the user chose is not printed, so that it reaches no log.
    fragment = f"#token={service.token}" if service.token != config.token else ""
    show(f"Serving on {service.url}/{fragment}")
    service.run()
    return 0


SERVE = Subcommand("serve", "keep the models loaded, behind an HTTP API and a web page", _run_service, _add_arguments)
