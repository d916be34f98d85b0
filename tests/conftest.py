import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from ctrlkit.runs.cli import main
from ctrlkit_plugins.backbones.huggingface import HuggingFace
from ctrlkit_plugins.models.hub import cap_metadata_timeout
from reading import read_file
from real_servers import gguf_path, llama_cpp_backbone, ollama_backbone  # noqa: F401 (fixtures)
from support import parse_document

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this on import, and then runs kernels in NumPy.


_original_load = HuggingFace.load_model


def _load_if_small(backbone):
    assert "SmolLM3" not in backbone.model, "the tests must not download the default model"
    return _original_load(backbone)


@pytest.fixture(autouse=True, scope="session")
def _isolate_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("CTRLKIT_WEIGHTS", raising=False)
        patch.setenv("CTRLKIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HF_HUB_ETAG_TIMEOUT", str(cap_metadata_timeout()))
        patch.setattr(HuggingFace, "load_model", _load_if_small)
        for name in ("CTRLKIT_API_KEY", "CTRLKIT_BASE_URL", "RAY_ADDRESS"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(autouse=True)
def _restore_import_path(monkeypatch):
    """Loading a local plugin adds its directory to `sys.path`, where later tests would find its entry points."""
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Return a function that runs `ctrl-run` in this process, in `tmp_path`, for its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        exit_status = main([str(argument) for argument in arguments])
        return exit_status, *capsys.readouterr()

    return run_command


@pytest.fixture
def parse_file(tmp_path):
    """Return a function that writes a file, and parses its only record into a document."""

    def write_and_parse(name, content):
        records = read_file(tmp_path, name, content)
        assert [record.error for record in records] == [None]
        return parse_document(records[0])

    return write_and_parse


@pytest.fixture(scope="session")
def example_plugin_environment(tmp_path_factory):
    """Install the example plugin with pip, and return the environment variables that make it importable."""
    directory = tmp_path_factory.mktemp("plugin")
    shutil.copytree(Path(__file__).parents[1] / "examples/ctrlkit-hedging", directory / "source")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--target", directory / "site", directory / "source"], check=True
    )
    return os.environ | {"PYTHONPATH": str(directory / "site")}
