"""The trace file of `--trace`."""

from pathlib import Path

import pytest

import ctrlkit
from ctrlkit import Reward, Searcher, Veto
from support import ARTICLE, build_numbered_rows, read_rows, write_rows

COMMAND = ["lead", "-i", "in.jsonl", "-o", "out.jsonl", "--trace", "trace.jsonl"]


@pytest.fixture(autouse=True)
def _write_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows("in.jsonl", build_numbered_rows(3))


def read_ids(path="trace.jsonl"):
    return [trace["id"] for trace in read_rows(path)]


class CountingDescent(Searcher):
    async def search(self, tree):
        node = tree.root
        while node.actions:
            node.visits += 7
            node, *_ = await tree.grow((node, action) for action in node.likeliest(2))
        return node


class RejectAll(Reward):
    def veto(self, draft):
        return Veto(f"rejected: {draft.text}")


def test_trace_has_every_node_of_a_third_party_searcher():
    (result,) = ctrlkit.run("fast", documents=[ARTICLE], searcher=CountingDescent(), trace="trace.jsonl")
    (trace,) = read_rows("trace.jsonl")
    nodes = trace["nodes"]
    assert (trace["id"], trace["error"], nodes[trace["chosen"]]["text"]) == ("1", None, result.summary)
    assert (nodes[0]["parent"], nodes[0]["action"], nodes[trace["chosen"]]["action"]) == (None, None, "stop")
    parents = {node["parent"] for node in nodes}
    assert [node["visits"] for node in nodes] == [7 * (index in parents) for index in range(len(nodes))]
    for node in nodes[1:]:
        assert node["depth"] == nodes[node["parent"]]["depth"] + 1
        terms = node["rewards"]
        assert node["value"] == terms.pop("sum")
        assert node["value"] == pytest.approx(terms["salience"] + terms["readability"] + terms["within_targets"])
    assert "trace" not in result.row()


def test_failed_search_is_traced_with_its_vetoes_and_excluded_words_are_masked():
    document = "The Falcon project ends in June. Falcon cost a lot."
    settings = {"checks": [RejectAll()], "targets": {"exclude": "falcon"}, "trace": "trace.jsonl"}
    ctrlkit.run("lead", "policy.k=1", documents=[document], **settings)
    (trace,) = read_rows("trace.jsonl")
    assert (trace["chosen"], trace["nodes"][0]["veto"]) == (None, "rejected: The ██████ project ends in June.")
    assert "falcon" not in Path("trace.jsonl").read_text().casefold()


def test_resumed_run_keeps_one_line_per_document(cli):
    assert cli(*COMMAND, "limit=2")[0] == 0
    write_rows("out.jsonl", read_rows("out.jsonl")[1:])
    with Path("trace.jsonl").open("a") as file:
        file.write('{"id": "d2", "cho')
    assert cli(*COMMAND)[0] == 0
    assert read_ids() == ["d1", "d0", "d2"]
    assert cli(*COMMAND, "--overwrite")[0] == 0
    assert read_ids() == ["d0", "d1", "d2"]
    assert cli("out.jsonl.run.yaml", "-o", "again.jsonl")[0] == 0


def test_documents_of_an_untraced_earlier_run_are_reported(cli):
    assert cli(*COMMAND[:-2], "limit=2")[0] == 0
    assert "lacks 2 documents" in cli(*COMMAND)[2]
    assert read_ids() == ["d2"]


@pytest.mark.parametrize("options", [[], ["--check"]])
@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("notes.txt", "not this run's trace"),
        ("in.jsonl", "also an input"),
        ("out.jsonl", "of the output"),
        (".", "not a file"),
    ],
)
def test_trace_never_overwrites_another_file(cli, path, expected, options):
    Path("notes.txt").write_text("Mine.")
    status, _, stderr = cli(*COMMAND[:-1], path, *options)
    assert (status, expected in stderr) == (2, True)
    assert (Path("notes.txt").read_text(), len(read_rows("in.jsonl")), Path("out.jsonl").exists()) == (
        "Mine.",
        3,
        False,
    )


@pytest.mark.parametrize("recipe", ["extends: lead", "compare: [lead]"])
def test_recipe_file_cannot_trace_to_a_hidden_path(cli, recipe):
    Path("theirs.yaml").write_text(f"{recipe}\ntrace: .envrc")
    status, _, stderr = cli("theirs.yaml")
    assert (status, "pass --trace" in stderr, Path(".envrc").exists()) == (2, True, False)


def test_comparison_writes_a_trace_for_each_run(cli):
    for _ in range(2):
        assert cli("lead", "seeds=[0, 1]", "-i", "in.jsonl", "-o", "runs", "--trace", "runs")[0] == 0
        assert [read_ids(f"runs/lead-seed={seed}.trace.jsonl") for seed in (0, 1)] == [["d0", "d1", "d2"]] * 2
