"""Runs the commands of the manual's console blocks, a page at a time and in order, on the files of doc_inputs.py.

Each `ctrl-run` command must pass `--check` as written. It then runs in this process, unless `CHECK_ONLY_RULES` lists
it. A mock server replaces its language model, and whisper-tiny its speech model. Output that the page shows must appear.
`Console.execute` has the rule for every other program, and a program without a rule fails the test.
"""

import argparse
import os
import re
import runpy
import shlex
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from queue import SimpleQueue
from unittest import mock

import pytest

from ctrlkit.runs.cli import main
from ctrlkit_plugins.models.alco.checkpoint import BUNDLED_DIRECTORY
from ctrlkit_plugins.readers.audio import Audio
from ctrlkit_plugins.service.server import Service
from doc_inputs import answer_chat_request, write_input_files
from doc_pages import PAGES, get_page_id, list_code_blocks, list_commands
from mock_server import run_mock_server
from support import ROOT
from test_audio import TINY_MODEL
from test_ollama import run_mock_ollama

DOCUMENTED_SERVICE_URL = "http://127.0.0.1:8765"
CHECK_ONLY_RULES = {
    "it trains a neural network": r"^(alco-train|distill|benchmarks/alco-sweep\.yaml) |training=(a2c|distill|fit_acts)",
    "it needs a corpus, or weights trained on one": r"\bdata/|backbone\.adapter=|benchmarks/alco-table\.yaml",
    "it starts Ray": r"\bworkers=",
}
ALCO_SWEEP_LABELS = "pre-trained", "without-alc", "rho-0.5", "rho-1", "rho-2", "rho-3", "rho-4"


class ArgumentsParsedError(Exception):
    """Stops a benchmark as soon as its arguments are parsed."""


class Console:
    """The state that a page's commands share: an installed plugin, and a running service."""

    def __init__(self, capfd, exit_stack):
        self.capfd, self.exit_stack = capfd, exit_stack
        self.plugin_arguments, self.service_url = [], None

    def execute(self, line):
        """Run or validate one command line, and return its exit status."""
        match shlex.split(line, comments=True):
            case ["ctrl-run", "serve", *arguments]:
                return self.start_service(self.add_mock_model(arguments or ["default"]))
            case ["ctrl-run", *arguments, ">", path]:
                exit_status = self.run_ctrl_run(arguments)
                Path(path).write_text(self.capfd.readouterr().out, "utf-8")
                return exit_status
            case ["ctrl-run", *arguments]:
                return self.run_ctrl_run(arguments)
            case ["curl", url, *arguments]:
                assert self.service_url and url.startswith(f"{DOCUMENTED_SERVICE_URL}/")
                url = url.replace(DOCUMENTED_SERVICE_URL, self.service_url)
                return subprocess.run(["curl", "-sS", "--fail-with-body", "--noproxy", "*", url, *arguments]).returncode
            case ["python", "-c", code]:
                return subprocess.run([sys.executable, "-c", code]).returncode
            case ["python", script, *arguments] if script.startswith("benchmarks/"):
                parse_benchmark_arguments(script, arguments)
            case ["pip", "install", "./ctrlkit-hedging"]:  # test_plugins.py installs it with pip.
                self.plugin_arguments = ["--plugin", str(ROOT / "examples/ctrlkit-hedging/ctrlkit_hedging.py")]
            case ["export", *assignments]:  # They are not applied: the variables keep naming the mock servers.
                assert {text.partition("=")[0] for text in assignments} <= {"CTRLKIT_BASE_URL", "CTRLKIT_API_KEY"}
            case ["make", target]:
                assert re.search(f"^{target}:", (ROOT / "Makefile").read_text(), re.M)
            case ["cd", directory, "&&", "pdflatex", *_, path]:  # test_comparison.py compiles it.
                assert Path(directory, path).is_file()
            case [".", ".venv/bin/activate"]:
                pass
            case _:
                pytest.fail(f"no rule for the command: {line}")
        return 0

    def run_ctrl_run(self, arguments):
        arguments = [*arguments, *self.plugin_arguments]
        if {"--list", "--schema", "--copy", "--check"} & set(arguments):
            return main(arguments)
        assert main([*arguments, "--check"]) == 0, self.capfd.readouterr().err
        if any(re.search(pattern, " ".join(arguments)) for pattern in CHECK_ONLY_RULES.values()):
            create_training_output(arguments)
            return 0
        if any(Path(argument).suffix in Audio.suffixes for argument in arguments):
            arguments += TINY_MODEL
        return main(self.add_mock_model(arguments))

    def add_mock_model(self, arguments):
        """Add the mock server, unless `arguments` name a server or a recipe that uses no language model."""
        if any(argument.startswith(("ollama:", "server:")) for argument in arguments):
            return arguments
        with_mock_model = [*arguments, "--model", "server:mock"]
        uses_language_model = main([*with_mock_model, "--check"]) == 0
        self.capfd.readouterr()
        return with_mock_model if uses_language_model else arguments

    def start_service(self, arguments):
        """Run `ctrl-run serve` on a free port, in a thread that ends with the page."""
        outcomes, run_service = SimpleQueue(), Service.run

        def announce_and_run(service):
            outcomes.put(service)
            run_service(service)

        def run_command():
            try:
                main(["serve", *arguments, "--port", "0"])
            finally:
                outcomes.put(None)

        self.exit_stack.close()  # Stop the page's previous service.
        with mock.patch.object(Service, "run", announce_and_run):
            (thread := threading.Thread(target=run_command, daemon=True)).start()
            service = outcomes.get()
        assert service, self.capfd.readouterr().err
        self.exit_stack.callback(thread.join)
        self.exit_stack.callback(service.stop)
        self.service_url = service.url
        return 0

    def read_output(self):
        output = "".join(self.capfd.readouterr())
        return output.replace(self.service_url, DOCUMENTED_SERVICE_URL) if self.service_url else output


def create_training_output(arguments):
    """Stand in for the output of a training command that was only checked, since later commands name it."""
    output = Path(arguments[arguments.index("--output") + 1]) if "--output" in arguments else None
    if arguments[0] == "alco-train":
        output.symlink_to(BUNDLED_DIRECTORY)
    elif arguments[0] == "distill":
        output.mkdir()
        (output / "adapter_config.json").write_text("{}")
    elif arguments[0] == "benchmarks/alco-sweep.yaml":
        Path("runs/alco").mkdir(parents=True)
        for label in ALCO_SWEEP_LABELS:
            Path("runs/alco", label).symlink_to(BUNDLED_DIRECTORY)


def parse_benchmark_arguments(script, arguments):
    """Validate `arguments` against the script's parser, or else its `main`. test_benchmarks.py runs the script."""
    parse_arguments, source = argparse.ArgumentParser.parse_args, Path(script).read_text("utf-8")

    def parse_and_stop(parser):
        parse_arguments(parser)
        raise ArgumentsParsedError

    with (
        mock.patch.multiple(sys, path=[str(ROOT / "benchmarks"), *sys.path], argv=[script, *arguments]),
        mock.patch.object(argparse.ArgumentParser, "parse_args", parse_and_stop),
        mock.patch.dict(os.environ),  # Importing timing.py changes the environment.
        ExitStack() as exit_stack,
    ):
        exit_stack.callback(sys.modules.pop, "timing", None)
        if "import argparse" in source:
            with pytest.raises(ArgumentsParsedError):
                runpy.run_path(script, run_name="__main__")
        else:
            namespace = runpy.run_path(script)
            mock_main = mock.create_autospec(namespace["main"])
            exec(source[source.index("if __name__") :], namespace | {"__name__": "__main__", "main": mock_main})
            mock_main.assert_called_once()


@pytest.fixture
def console(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    write_input_files(tmp_path)
    with (
        run_mock_server(answer_chat_request) as server,
        run_mock_ollama(answer_chat_request) as ollama,
        ExitStack() as exit_stack,
    ):
        monkeypatch.setenv("CTRLKIT_BASE_URL", server.url)
        monkeypatch.setenv("OLLAMA_HOST", ollama.url.removesuffix("/v1"))
        yield Console(capfd, exit_stack)


@pytest.mark.parametrize("page", list(filter(list_commands, PAGES)), ids=get_page_id)
def test_console_commands_succeed_or_print_the_documented_error(page, console):
    for block in list_code_blocks(page):
        if block.file_name:
            with Path(block.file_name).open("a", encoding="utf-8") as file:
                file.write(block.content)
    for line, expected_output in list_commands(page):
        exit_status = console.execute(line)
        output = console.read_output()
        assert exit_status == 0 or expected_output, f"{line}\n{output}"
        for expected_line in expected_output:
            assert expected_line.removesuffix("...") in output, f"{line}\n{output}"


def test_inline_benchmark_commands_parse(console):
    lines = {line for page in PAGES for line in re.findall(r"`(python benchmarks/[^`]+)`", page.read_text("utf-8"))}
    assert {console.execute(line) for line in lines} == {0}


@pytest.mark.parametrize("reason", CHECK_ONLY_RULES)
def test_each_check_only_rule_matches_a_command(reason):
    lines = [command.line.partition("ctrl-run ")[2] for page in PAGES for command in list_commands(page)]
    assert any(re.search(CHECK_ONLY_RULES[reason], line) for line in lines)


@pytest.mark.parametrize(
    "line",
    [
        "ctrl-run fast --input report.txt targets.lenght=60",
        "python benchmarks/decoding.py --no-such-flag",
        "python benchmarks/alco_plot.py runs",
        "wget report.txt",
    ],
)
def test_invalid_command_fails(line, console):
    with pytest.raises((AssertionError, SystemExit, TypeError, pytest.fail.Exception)):
        console.execute(line)
