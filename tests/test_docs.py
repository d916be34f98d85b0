"""The manual's Python and YAML examples, links and paths. test_docs_console.py runs its commands."""

import re
from pathlib import Path

import pytest

import ctrlkit
from doc_pages import PAGES, get_page_id, list_anchors, list_code, list_code_blocks, list_links
from support import ROOT, SMALL_MODEL

TESTED_LANGUAGES = {"console", "python", "yaml"}
DISPLAYED_LANGUAGES = {"json", "markdown", "mermaid", "text", "toml"}
SOURCE_DIRECTORIES = ROOT / "core/ctrlkit", ROOT / "plugins/ctrlkit_plugins"


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_python_examples_run_and_recipes_load(page, tmp_path, monkeypatch):
    assert {block.language for block in list_code_blocks(page)} <= TESTED_LANGUAGES | DISPLAYED_LANGUAGES
    monkeypatch.chdir(tmp_path)
    Path("recipes").symlink_to(ROOT / "recipes")
    # A file takes precedence over the built-in recipe of its name, so the examples run on a small model.
    Path("default").write_text(f"extends: default\nbackbone: {{model: {SMALL_MODEL}}}")
    exec("\n".join(list_code(page, "python")), {"__name__": __name__})
    for block in list_code_blocks(page):
        if block.language == "yaml" and not block.file_name:  # A saved recipe is loaded by the page's commands.
            Path("example.yaml").write_text(block.content)
            ctrlkit.load("example.yaml")


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=get_page_id)
def test_relative_links_and_their_anchors_exist(page):
    def is_broken(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return not target.exists() or bool(anchor and anchor not in list_anchors(target))

    assert [link for link in list_links(page) if not link.startswith("https:") and is_broken(link)] == []


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_named_python_modules_exist(page):
    paths = re.findall(r"`((?:\w+/)+\w+\.py)`", page.read_text("utf-8"))
    assert [path for path in paths if not any((root / path).exists() for root in (ROOT, *SOURCE_DIRECTORIES))] == []


def test_pages_that_the_source_mentions_exist():
    directories = *SOURCE_DIRECTORIES, ROOT / "recipes", ROOT / "benchmarks", ROOT / "data"
    files = [
        path for directory in directories for path in directory.rglob("*") if path.suffix in (".py", ".yaml", ".md")
    ]
    mentions = {path for file in files for path in re.findall(r"\bdocs/[\w/-]+\.(?:md|png)", file.read_text("utf-8"))}
    assert mentions
    assert [path for path in mentions if not (ROOT / path).exists()] == []


def test_readme_links_to_every_page():
    linked_pages = {ROOT / link.partition("#")[0] for link in list_links(ROOT / "README.md")}
    assert set(PAGES[1:]) - linked_pages == set()


def test_plugin_tutorial_shows_the_example_package():
    page = ROOT / "docs/how-to/plugins.md"
    example_files = (
        ROOT / "examples/ctrlkit-hedging/ctrlkit_hedging.py",
        ROOT / "examples/ctrlkit-hedging/pyproject.toml",
    )
    assert [list_code(page, "python")[0], *list_code(page, "toml")] == [path.read_text() for path in example_files]
