"""Session-scoped fixtures that run llama.cpp and Ollama on loopback, with the small model.

`llama_cpp_backbone` and `ollama_backbone` are values for a recipe's `backbone`. Each skips its test unless the
server's executable is on PATH. `.ci/run` installs both.
"""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import pytest

from mock_server import run_mock_server
from support import SMALL_MODEL

LLAMA_CPP_CONTEXT_LENGTH = 8192
OLLAMA_MODEL = "smollm2"
STARTUP_TIMEOUT_SECONDS = 300
POLL_SECONDS = 0.05
MODELFILE = '''FROM {path}
PARAMETER num_thread 1
TEMPLATE """{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
'''


def find_executable(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH; .ci/run installs it from conda-forge")


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def download_small_model():
    from huggingface_hub import snapshot_download

    patterns = ["*.json", "*.txt", "model.safetensors"]
    return snapshot_download(SMALL_MODEL, allow_patterns=patterns, ignore_patterns=["onnx/*"])


@contextmanager
def run_server_process(command, health_url, log_path, environment=None):
    """Start `command`, and wait until `health_url` returns status 200. On exit, kill it and its child processes."""
    with log_path.open("wb") as log:
        process = subprocess.Popen(
            command, env=os.environ | (environment or {}), stdout=log, stderr=log, start_new_session=True
        )
    try:
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        while not _is_healthy(health_url):
            assert process.poll() is None and time.monotonic() < deadline, log_path.read_text("utf-8")
            time.sleep(POLL_SECONDS)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _is_healthy(url):
    try:
        return httpx2.get(url, trust_env=False).is_success
    except httpx2.TransportError:
        return False


@pytest.fixture(scope="session")
def gguf_path(tmp_path_factory):
    from gguf_converter import convert_to_gguf

    path = tmp_path_factory.mktemp("gguf") / "smollm2.gguf"
    convert_to_gguf(Path(download_small_model()), path)
    return path


@contextmanager
def run_llama_cpp(request, context_length):
    """Yield the backbone settings for a new llama-server. `request` is pytest's fixture."""
    executable, port = find_executable("llama-server"), find_free_port()
    model_path = request.getfixturevalue("gguf_path")
    command = [executable, "--model", model_path, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--ctx-size", str(context_length), "--threads", "1", "--offline"]
    with run_server_process(command, f"http://127.0.0.1:{port}/health", model_path.with_name(f"{port}.log")):
        yield {"name": "server", "model": model_path.name, "url": f"http://127.0.0.1:{port}/v1", "cache": False}


@pytest.fixture(scope="session")
def llama_cpp_backbone(request):
    with run_llama_cpp(request, LLAMA_CPP_CONTEXT_LENGTH) as settings:
        yield settings


@pytest.fixture(scope="session")
def ollama_backbone(request, tmp_path_factory):
    executable, url = find_executable("ollama"), f"http://127.0.0.1:{find_free_port()}"
    home = tmp_path_factory.mktemp("ollama")
    (home / "Modelfile").write_text(MODELFILE.format(path=request.getfixturevalue("gguf_path")), "utf-8")
    # A request for any other host would go to this mock proxy, which forwards nothing.
    with run_mock_server(lambda _: (502, {}, {})) as proxy:
        environment = {"HOME": str(home), "OLLAMA_MODELS": str(home / "models"), "OLLAMA_HOST": url}
        environment |= {"OLLAMA_NO_CLOUD": "1", "NO_PROXY": "", "no_proxy": ""}
        environment |= dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY"], proxy.url.removesuffix("/v1"))
        with run_server_process([executable, "serve"], url, home / "server.log", environment):
            create_command = [executable, "create", OLLAMA_MODEL, "--file", home / "Modelfile"]
            subprocess.run(create_command, env=os.environ | environment, check=True, capture_output=True)
            yield {"name": "ollama", "model": OLLAMA_MODEL, "url": url, "cache": False}
    assert not proxy.metadata_paths + proxy.paths, "Ollama tried to contact another host"
