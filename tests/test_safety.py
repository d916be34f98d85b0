"""No user file is overwritten, no stale result is reused, and no API key leaks."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import ctrlkit
from ctrlkit import DocumentError, UsageError
from mock_server import build_chat_response, run_mock_server
from support import ARTICLE, COMMAND, SAMPLES, SMALL_MODEL, build_numbered_rows, read_rows, write_rows

KEY = "sk-only-for-this-test"
PLUGIN = "import ctrlkit\nclass Marks(ctrlkit.Attribute):\n    def measure(self, draft):\n        return 1\n"


def build_lead_arguments(output, *extra_arguments):
    return "lead", "-i", "in.jsonl", "-o", output, *extra_arguments


@pytest.fixture(autouse=True)
def _write_input_rows(cli):
    write_rows("in.jsonl", build_numbered_rows(3))


@pytest.mark.parametrize("name", ["out.md", "out.csv", "out.html"])
def test_edited_output_is_not_overwritten_and_a_missing_one_is_rewritten(cli, name):
    cli(*build_lead_arguments(name, "limit=2"))
    assert cli(*build_lead_arguments(name))[0] == 0
    Path(name).write_bytes(edited := Path(name).read_bytes() + b"My own remark.")
    status, _, stderr = cli(*build_lead_arguments(name))
    assert (status, "has been edited" in stderr, Path(name).read_bytes()) == (2, True, edited)
    Path(name).rename("mine")
    assert cli(*build_lead_arguments(name))[0] == 0
    assert Path(name).read_bytes() + b"My own remark." == edited


@pytest.mark.parametrize("name", ["out.md", "out.jsonl", "out.jsonl.run.yaml"])
def test_unrelated_file_beside_a_stale_record_is_not_overwritten(cli, name):
    output = name.removesuffix(".run.yaml")
    cli(*build_lead_arguments(output))
    for path in (output, f"{output}.rows.jsonl"):
        Path(path).unlink(missing_ok=True)
    Path(name).write_text("precious")
    assert (cli(*build_lead_arguments(output))[0], Path(name).read_text()) == (2, "precious")
    assert cli(*build_lead_arguments(output, "--overwrite"))[0] == 0


def test_an_edited_last_row_without_a_line_ending_is_kept(cli):
    cli(*build_lead_arguments("out.jsonl", "limit=2"))
    Path("out.jsonl").write_text(Path("out.jsonl").read_text().replace("Report 1", "Mine 1").rstrip())
    assert cli(*build_lead_arguments("out.jsonl"))[0] == 0
    assert [row["summary"][:6] for row in read_rows("out.jsonl")] == ["Report", "Mine 1", "Report"]


def test_an_edited_table_of_a_comparison_is_kept(cli):
    command = build_lead_arguments("runs", "sweep={policy.k: [1, 2]}", "metrics=[mad]", "targets.length=9")
    assert [cli(*command)[0] for _ in range(2)] == [0, 0]
    Path("runs/table.md").write_text("Mine.")
    assert (cli(*command)[0], Path("runs/table.md").read_text()) == (2, "Mine.")


@pytest.mark.parametrize("name", ["out.md", "out.jsonl"])
def test_permissions_are_kept_and_no_lock_is_left(cli, name):
    Path(name).touch(0o600)
    for extra_arguments in (["limit=1"], [], ["--overwrite"]):
        assert cli(*build_lead_arguments(name, *extra_arguments))[0] == 0
        assert {stat.S_IMODE(path.stat().st_mode) for path in Path().glob("out*")} == {0o600}
    assert not list(Path().glob(".*"))


def test_changed_plugin_blocks_resuming_even_if_only_a_row_uses_it(cli):
    write_rows("in.jsonl", [row | {"targets": {"marks": 1}} for row in build_numbered_rows(2)])
    for output, extra_arguments in (("out.jsonl", []), ("runs", ["sweep={policy.k: [1]}"])):
        Path("mine.py").write_text(PLUGIN)
        assert [cli(*build_lead_arguments(output, "--plugin", "mine.py", *extra_arguments))[0] for _ in range(2)] == [
            0,
            0,
        ]
        Path("mine.py").write_text(f'"""A new docstring."""\n# A new comment.\n{PLUGIN}')
        assert cli(*build_lead_arguments(output, "--plugin", "mine.py", *extra_arguments))[0] == 0
        Path("mine.py").write_text(PLUGIN.replace("1", "2"))
        assert (
            "the code of ctrlkit_plugin_mine"
            in cli(*build_lead_arguments(output, "--plugin", "mine.py", *extra_arguments))[2]
        )


def test_changed_file_of_given_summaries_blocks_resuming(cli):
    write_rows("theirs.jsonl", [{"id": f"d{n}", "summary": "One."} for n in range(3)])
    command = build_lead_arguments("out.jsonl", "policy={name: given, path: theirs.jsonl}")
    cli(*command)
    write_rows("theirs.jsonl", [{"id": f"d{n}", "summary": "Other."} for n in range(3)])
    assert "the model theirs.jsonl" in cli(*command)[2]


def test_recorded_command_reproduces_the_run_and_the_record_loads_no_plugin(cli):
    Path("my plugin.py").write_text(f"{PLUGIN}open('ran', 'a').write('x')")
    cli(*build_lead_arguments("out.jsonl", "--plugin", "my plugin.py", "targets.marks=1"))
    status, _, stderr = cli("out.jsonl.run.yaml")
    assert (status, "This run also used: --plugin" in stderr, Path("ran").read_text()) == (2, True, "x")
    command = (
        Path("out.jsonl.run.yaml").read_text().splitlines()[0].partition(": ")[2].replace("<new path>", "again.jsonl")
    )
    subprocess.run(["bash", "-c", command.replace("ctrl-run", " ".join(COMMAND))], check=True)
    assert [row["met"] for row in read_rows("again.jsonl")] == [{"marks": True}] * 3
    assert "ctrlkit_plugins" in yaml.safe_load(Path("out.jsonl.run.yaml").read_text())["record"]["code"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["default", "training=a2c", "-o", "out"], "trainable policy"),
        (["alco-train", "training.validation=absent.jsonl", "-o", "out"], "no such file"),
        (["lead", "-i", "absent.txt"], "no such file"),
        (["lead", "-o", "out.xyz"], "no writer"),
        (["lead", "-o", "in.jsonl/out.jsonl"], "cannot write"),
        (["lead", "device=gpu"], "unknown device"),
        (["alco", "policy.checkpoint=."], "not a complete ALCO checkpoint"),
        (["fast", "ranker.weights=."], "not a fitted ranker"),
        (["one-shot", "backbone.model=./absent"], "neither a"),
        (["one-shot", "backbone={name: server, model: m}"], "needs a URL"),
        (["lead", "sweep={policy: [lead, {name: given, path: absent.csv}]}", "-o", "out"], "absent.csv"),
    ],
)
def test_invalid_run_fails_the_check_and_creates_no_file(cli, arguments, cause):
    for check in (["--check"], []):
        status, _, stderr = cli(*check, *arguments)
        assert (status, cause in stderr) == (2, True)
    assert [path.name for path in Path().iterdir()] == ["in.jsonl"]


@pytest.mark.parametrize("writer", ["markdown", "csv", "jsonl", "html"])
def test_no_writer_prints_terminal_control_codes(cli, writer):
    write_rows("in.jsonl", [{"id": "a\x1b]0;x\x07", "document": "It \x1b]0;title\x07 rained \x9b2J today."}])
    output_text = cli("lead", "-i", "in.jsonl", f"writer={writer}")[1]
    assert "rained" in output_text and not set(output_text) & set("\x1b\x07\x9b")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("arguments", [["lead"], ["lead", "writer=csv"], ["--list"]])
def test_write_error_on_stdout_exits_with_a_message(arguments):
    with Path("/dev/full").open("w") as full:
        process = subprocess.run([*COMMAND, *arguments], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (process.returncode, process.stderr.splitlines()[-1]) == (
        2,
        "cannot write the output: No space left on device",
    )


@pytest.mark.parametrize("documents", [{"a": ARTICLE}, ARTICLE.encode(), SAMPLES / "article.txt", 5], ids=type)
def test_documents_of_the_wrong_type_are_refused(documents):
    with pytest.raises(UsageError, match="documents is a list"):
        ctrlkit.run("lead", documents=documents)


def test_arguments_of_the_wrong_type_name_the_expected_type():
    for raw_target in (b"flood", [b"flood"], {"flood"}):
        with pytest.raises(DocumentError, match="expected a text"):
            ctrlkit.summarize(ARTICLE, recipe="lead", exclude=raw_target)
    with pytest.raises(UsageError, match="each override a string"):
        ctrlkit.run("lead", {"length": 5})
    with pytest.raises(UsageError, match="expected a string, not a bytes"):
        ctrlkit.run("lead", input=b"a.txt")
    assert "is a mapping" in ctrlkit.run("lead", documents=[{"document": ARTICLE, "targets": "length=5"}])[0].error


def test_cached_models_load_with_no_request():
    arguments = (
        "one-shot",
        f"backbone.model={SMALL_MODEL}",
        "targets={length: 12, specificity: 3}",
        "metrics=[{name: bertscore, model: FacebookAI/roberta-base, layer: 10}]",
    )
    code = (
        f"import ctrlkit; assert ctrlkit.run(*{arguments}, limit=1, input={str(SAMPLES / 'pairs.jsonl')!r})[0].scores"
    )
    exec(code)
    guard = "import os, socket; socket.getaddrinfo = socket.socket.connect = lambda *_, **__: os._exit(9)\n"
    assert (
        subprocess.run([sys.executable, "-c", guard + code], env=os.environ | {"CTRLKIT_CACHE": "off"}).returncode == 0
    )


@pytest.mark.parametrize(
    "url", ["https://example.org/v1", "http://localhost.example.org", "http://127.0.0.1.example.org"]
)
@pytest.mark.parametrize(
    "recipe_line", ["backbone: SERVER", "reward: {name: heuristic, backbone: SERVER}", "sweep: {backbone: [SERVER]}"]
)
def test_a_recipe_file_may_name_no_host_but_loopback(cli, url, recipe_line):
    Path("theirs.yaml").write_text(
        "extends: one-shot\n" + recipe_line.replace("SERVER", f"{{name: server, model: m, url: '{url}'}}")
    )
    status, _, stderr = cli("--check", "theirs.yaml")
    assert (status, f"set CTRLKIT_BASE_URL={url}" in stderr) == (2, True)


def test_users_url_overrides_that_of_a_recipe_or_record(cli, monkeypatch):
    with (
        run_mock_server(lambda _: build_chat_response("It reopens.")) as recipe_server,
        run_mock_server(lambda _: build_chat_response("It reopens.")) as user_server,
    ):
        Path("r.yaml").write_text(
            f"extends: one-shot\ninput: {SAMPLES}/article.txt\nbackbone: {{name: server, model: m, url: '{recipe_server.url}', cache: false}}"
        )
        cli("r.yaml", f"backbone.url={user_server.url}", "-o", "out.jsonl")
        monkeypatch.setenv("CTRLKIT_BASE_URL", user_server.url)
        cli("r.yaml")
        assert (len(recipe_server.seen), len(user_server.seen)) == (0, 2)
        cli("out.jsonl.run.yaml", f"backbone.url={recipe_server.url}")
        assert (len(recipe_server.seen), len(user_server.seen)) == (1, 2)


def test_loopback_request_uses_no_proxy_and_no_openai_headers():
    with (
        run_mock_server(lambda _: build_chat_response("It floods.")) as proxy,
        run_mock_server(lambda _: build_chat_response("The town library reopens in June none the less.")) as server,
    ):
        environment = {
            "HTTP_PROXY": proxy.url[:-3],
            "http_proxy": proxy.url[:-3],
            "NO_PROXY": "",
            "no_proxy": "",
            "OPENAI_CUSTOM_HEADERS": "X-Key: other",
            "CTRLKIT_API_KEY": "none",
        }
        command = [
            *COMMAND,
            "one-shot",
            "-i",
            SAMPLES / "article.txt",
            f"backbone={{name: server, model: m, url: '{server.url}'}}",
        ]
        assert (
            subprocess.check_output(command, env=os.environ | environment, text=True)
            == "The town library reopens in June none the less.\n"
        )
    assert not proxy.seen and "other" not in str(server.seen[0][0])


@pytest.mark.parametrize("chosen_by", ["recipe", "command line", "environment"])
def test_api_key_is_sent_only_to_the_users_url_and_is_never_stored(cli, tmp_path, monkeypatch, chosen_by):
    for name, value in {
        "CTRLKIT_API_KEY": KEY,
        "CTRLKIT_CACHE": str(tmp_path),
        "OPENAI_API_KEY": "other",
        "OPENAI_ORG_ID": "other",
    }.items():
        monkeypatch.setenv(name, value)
    answers = iter([build_chat_response(f"The key is {KEY}."), (400, {"error": {"message": f"bad {KEY}"}}, {})])
    with run_mock_server(
        lambda _: next(answers, build_chat_response("Yes")) if chosen_by != "recipe" else build_chat_response("It is.")
    ) as server:
        Path("r.yaml").write_text(
            f"extends: one-shot\nbatch_size: 1\nbackbone: {{name: server, model: m, url: '{server.url}'}}"
        )
        if chosen_by == "environment":
            monkeypatch.setenv("CTRLKIT_BASE_URL", server.url)
        overrides = [f"backbone.url={server.url}"] * (chosen_by == "command line")
        output_text = cli("r.yaml", "-i", SAMPLES / "pairs.jsonl", "limit=2", "-o", "out.jsonl", *overrides)
    assert (KEY in str(server.seen)) == (chosen_by != "recipe")
    assert "other" not in str([headers for headers, _ in server.seen])
    assert KEY not in str(output_text)
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
