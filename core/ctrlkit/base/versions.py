"""Source hashes, which identify code that can change without a new version number."""

import ast
import dis
import hashlib
import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path
from types import CodeType

from ctrlkit.base.files import replacing

DIGEST_LENGTH = 16
CACHE_SUFFIX = ".ctrlkit-1.json"
"""Increment the number when `_hash_syntax_tree` changes."""
_syntax_hashes: dict[str, str] = {}
"""The hash of a file's syntax tree, by the hash of its bytes."""


def get_package_name(owner: object) -> str:
    """Return the top-level package of a class or function."""
    return owner.__module__.partition(".")[0]


def code_version(owner: object) -> str:
    """Hash the code of the package that defines `owner`, ignoring comments, docstrings and formatting.

    Args:
        owner: A class or function. If it has no source file, as in a notebook, only its own bytecode is hashed.

    Returns:
        A hexadecimal digest. For source files, it does not depend on the Python version.
    """
    file = getattr(sys.modules.get(get_package_name(owner)), "__file__", None) or getattr(
        sys.modules.get(owner.__module__), "__file__", None
    )
    if file and Path(file).is_file():
        path = Path(file)
        parts = _hash_package_files(path) if path.stem == "__init__" else [_hash_syntax_tree(path.read_bytes())]
    else:
        members = vars(owner) if isinstance(owner, type) else {"": owner}
        parts = [
            part
            for name, member in members.items()
            if name not in ("__doc__", "__firstlineno__")
            for part in _serialize_bytecode(getattr(member, "__code__", member))
        ]
    return _hash_bytes("\0".join(parts).encode())


def _hash_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGEST_LENGTH]


def _hash_package_files(init_path: Path) -> list[str]:
    """Hash each Python file of a package. Parsing is slow, so the hashes are cached in its `__pycache__`."""
    paths = sorted(init_path.parent.rglob("*.py"))
    cache_path = Path(cache_from_source(init_path)).with_suffix(CACHE_SUFFIX)
    stored_hashes = {}
    with suppress(OSError, ValueError, TypeError):
        stored_hashes = dict(json.loads(cache_path.read_bytes()))
    sources = [(_hash_bytes(source), source) for source in map(Path.read_bytes, paths)]
    for key, source in sources:
        if key not in _syntax_hashes:
            _syntax_hashes[key] = stored_hashes.get(key) or _hash_syntax_tree(source)
    hashes = {key: _syntax_hashes[key] for key, _ in sources}
    if hashes != stored_hashes:
        with suppress(OSError):
            cache_path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(cache_path) as temporary_path:
                temporary_path.write_text(json.dumps(hashes))
    return [hashes[key] for key, _ in sources]


def _hash_syntax_tree(source: bytes) -> str:
    """Hash the syntax tree of `source`, or its bytes if it cannot be parsed."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _hash_bytes(_serialize_node(ast.parse(source)).encode())
    except (SyntaxError, ValueError, RecursionError):
        return _hash_bytes(source)


def _serialize_node(node: object) -> str:
    """Like `ast.dump`, without docstrings. Empty fields are omitted, because each Python version adds some."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):
        fields = (f"{name}={_serialize_node(value)}" for name, value in ast.iter_fields(node) if value)
        return f"{type(node).__name__}({','.join(fields)})"
    if isinstance(node, list):
        return f"[{','.join(_serialize_node(item) for item in node if not _is_no_op(item))}]"
    return ascii(node)


def _is_no_op(node: object) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _serialize_bytecode(value: object) -> Iterator[str]:
    """Yield instructions with their resolved arguments. No instruction loads a function's docstring."""
    if isinstance(value, CodeType):
        for instruction in dis.get_instructions(value):
            if instruction.opname != "NOP":
                yield instruction.opname
                yield from _serialize_bytecode(instruction.argval)
    elif isinstance(value, tuple):
        yield from (part for item in value for part in _serialize_bytecode(item))
    elif isinstance(value, str | int | float):
        yield ascii(value)
