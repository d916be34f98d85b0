"""Maps column names to roles and targets."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import attrs

from ctrlkit import DocumentError, option

Row = Mapping[str, Any]
ALIASES = {
    "document": ("text", "article", "dialogue", "transcript", "content", "body", "report", "meeting_transcripts"),
    "reference": ("highlights", "summary", "abstract", "reference_summary", "summary1"),
    "id": ("fname", "doc_id", "document_id", "article_id", "uid"),
    "targets": (),
}
_UNIT = r"words?|sentences?|characters?|chars?|%"
_QUALIFIED_NAME = re.compile(
    rf"(?P<name>.+?)(?:_?[(\[](?P<qualifier>.*)[)\]]|,?_(?:in_)?(?P<qualifier2>{_UNIT})|_?[:*])"
)
_TARGET_QUALIFIER = re.compile(
    rf"(?:optional|required)?|(?:(?P<bound>max|min)(?:imum|\.)?_?)?(?:in_)?(?P<unit>{_UNIT})?"
)
_TARGET_PREFIX = re.compile(r"^targets?[._-]")
_DECIMAL_COMMA = re.compile(r"(?<![\d,])(\d+),(?=\d\d?(?: ?%)?$)")
_BARE_NUMBERS = re.compile(r"[\d.,]+(?: ?[-–] ?[\d.,]+)?")


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    return "_".join(str(name).replace("\ufeff", "").casefold().split())


def split_qualifier(name: str) -> tuple[str, str]:
    """Split a column name such as "Length (words)" into its normalized base name and qualifier."""
    match = _QUALIFIED_NAME.fullmatch(normalized := normalize_name(name))
    return (match["name"], match["qualifier"] or match["qualifier2"] or "") if match else (normalized, "")


class TargetColumn(NamedTuple):
    """`template` adds the header's bound and unit to a bare number. It is None if the qualifier is not understood."""

    target: str
    column: str
    template: str | None
    is_explicit: bool


@attrs.frozen
class Columns:
    document: str | None = option(None, "the document column; by default, one with a standard name")
    reference: str | None = option(None, "the reference summary column")
    id: str | None = option(None, "the id column; without one, rows are numbered")
    targets: dict[str, str] | None = option(None, "a column for each target; by default, those named after attributes")

    def find_column(self, role: str, names: Iterable[str]) -> str | None:
        """Return the column for `role`: the configured one, else the one named `role`, else one with an alias."""
        return _find_column(role, None if role == "targets" else getattr(self, role), tuple(names))

    def get_role(self, name: str, attributes: Iterable[str]) -> str | None:
        """Return the role or target that a column called `name` could supply."""
        for role, aliases in ALIASES.items():
            configured = None if role == "targets" else getattr(self, role)
            if normalize_name(name) == normalize_name(configured or role):
                return role
            if not configured and split_qualifier(name)[0] in (role, *aliases):
                return role
        return next((column.target for column in self._find_target_columns((name,), tuple(attributes))), None)

    def validate_configured_columns(self, row: Row) -> None:
        """Raise DocumentError if `row` lacks a column that an option names."""
        for name in filter(None, [self.id, self.reference, self.document, *(self.targets or {}).values()]):
            if normalize_name(name) not in map(normalize_name, row):
                raise DocumentError(f"there is no column '{name}'; there are: {', '.join(row)}")

    def read_targets(
        self, row: Row, attributes: Mapping[str, Callable[[object], bool]]
    ) -> tuple[dict[str, Any], tuple[str, ...]]:
        """Return the targets in the columns of `row`, and a note for each column that looks like one and is not.

        Args:
            attributes: The `claims_column` method of each attribute, by name.
        Raises:
            DocumentError: Two columns give different values for one target.
        """
        targets: dict[str, Any] = {}
        source_columns: dict[str, TargetColumn] = {}
        notes = []
        for column in self._find_target_columns(tuple(row), tuple(attributes)):
            value = row[column.column]
            if value is None or not str(value).strip() or not (column.is_explicit or attributes[column.target](value)):
                continue
            if column.template is None:
                notes.append(f"The column '{column.column}' is not read as a target; map it in reader.columns.targets.")
                continue
            if isinstance(value, str):  # Spreadsheets in many locales write 12.5 as 12,5.
                value = _DECIMAL_COMMA.sub(r"\1.", value.strip())
            if column.template != "{}" and _BARE_NUMBERS.fullmatch(str(value)):
                value = column.template.format(value)
            other = source_columns.get(column.target)
            if other and other.is_explicit == column.is_explicit and targets[column.target] != value:
                raise DocumentError(
                    f"the columns '{other.column}' and '{column.column}' both give the target '{column.target}'; "
                    "choose one with reader.columns.targets"
                )
            targets[column.target], source_columns[column.target] = value, column
        return targets, tuple(notes)

    def _find_target_columns(self, names: tuple[str, ...], attributes: tuple[str, ...]) -> tuple[TargetColumn, ...]:
        configured = None if self.targets is None else tuple(self.targets.items())
        return _find_target_columns(configured, names, attributes)


@lru_cache(maxsize=64)
def _find_target_columns(
    configured: tuple[tuple[str, str], ...] | None, names: tuple[str, ...], attributes: tuple[str, ...]
) -> tuple[TargetColumn, ...]:
    """Explicit columns come last, so that `target_length` overrides `length`."""
    columns = []
    for name in names:
        base, qualifier = split_qualifier(name)
        if _TARGET_PREFIX.sub("", normalize_name(name)) in attributes:
            base, qualifier = normalize_name(name), ""
        match = _TARGET_QUALIFIER.fullmatch(qualifier)
        template = f"{match['bound'] or ''} {{}} {match['unit'] or ''}".strip() if match else None
        if configured is not None:
            targets = [target for target, column in configured if normalize_name(column) == normalize_name(name)]
            columns += [TargetColumn(target, name, template or "{}", True) for target in targets]
        elif (target := _TARGET_PREFIX.sub("", base)) != base or target in attributes:
            columns.append(TargetColumn(target, name, template, target != base))
    return tuple(sorted(columns, key=lambda column: column.is_explicit))


@lru_cache(maxsize=256)
def _find_column(role: str, configured: str | None, names: tuple[str, ...]) -> str | None:
    def get_base_name(name: str) -> str:
        return split_qualifier(name)[0]

    tiers = [(normalize_name(configured),)] if configured else [(role,), ALIASES[role]]
    for normalize in (normalize_name, get_base_name):
        for accepted in tiers:
            matches = [name for name in names if normalize(name) in accepted]
            if len(matches) > 1:
                remedy = "remove one" if role == "targets" else f"set reader.columns.{role}"
                raise DocumentError(f"{' and '.join(map(repr, matches))} could each be the {role}; {remedy}")
            if matches:
                return matches[0]
    return None
