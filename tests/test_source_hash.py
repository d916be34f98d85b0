import sys
from types import ModuleType

import pytest

from ctrlkit.base import versions
from ctrlkit.toolkit import code_version

SOURCE = "class Scorer:\n    weight = 1\n    def score(self, text):\n        return text.count('a # b') * 2\n"
REFORMATTED_SOURCE = '''"""Module docstring."""
class Scorer:  # Comment.
  """Class docstring."""

  weight = (1)
  """Attribute docstring."""

  def score(self, text,):
      """Method docstring."""
      return text.count("a # b") * 2
'''


@pytest.fixture
def hash_source(tmp_path, monkeypatch):
    """Hash source code as a new process would: in a file of a package, or with no file, as in a notebook."""
    (tmp_path / "__init__.py").touch()
    monkeypatch.setattr(sys, "pycache_prefix", None)

    def compute_hash(source, has_file=True):
        module = ModuleType("hashed_plugin")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        monkeypatch.setattr(versions, "_syntax_hashes", {})
        if has_file:
            module.__file__ = str(tmp_path / "__init__.py")
            (tmp_path / "scorer.py").write_text(source)
        exec(source, vars(module))
        return code_version(module.Scorer)

    return compute_hash


@pytest.mark.parametrize("has_file", [True, False])
def test_comments_docstrings_and_formatting_do_not_change_the_hash(hash_source, has_file):
    assert hash_source(REFORMATTED_SOURCE, has_file) == hash_source(SOURCE, has_file)


@pytest.mark.parametrize("has_file", [True, False])
@pytest.mark.parametrize(
    ("old", "new"), [("= 1", "= 0"), ("= 1", "= 1.0"), ("# b", "# c"), ("*", "+"), ("count", "find")]
)
def test_code_edit_changes_the_hash(hash_source, has_file, old, new):
    assert hash_source(SOURCE.replace(old, new), has_file) != hash_source(SOURCE, has_file)


def test_hash_is_the_same_in_every_python_version(hash_source):
    assert hash_source(f"import os\nfrom os import path\n{SOURCE}label = f'{{os.sep!r:>3}} é'\n") == "157fd47f3459d026"


def test_unchanged_files_are_not_parsed_again(hash_source, monkeypatch):
    expected = hash_source(SOURCE)
    monkeypatch.delattr(versions, "_hash_syntax_tree")
    assert hash_source(SOURCE) == expected


def test_corrupt_or_unwritable_cache_is_ignored(hash_source, tmp_path):
    expected = hash_source(SOURCE)
    (cache_path,) = tmp_path.glob("__pycache__/*.json")
    cache_path.write_text('{"truncated')
    assert hash_source(SOURCE) == expected
    cache_path.unlink()
    cache_path.parent.rmdir()
    cache_path.parent.touch()
    assert hash_source(SOURCE) == expected


def test_file_with_a_syntax_error_is_hashed_by_its_bytes(hash_source, tmp_path):
    (tmp_path / "broken.py").write_text("def (")
    original_hash = hash_source(SOURCE)
    (tmp_path / "broken.py").write_text("def ((")
    assert hash_source(SOURCE) != original_hash
