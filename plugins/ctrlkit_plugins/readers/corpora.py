"""Converts the rows of the MACSum, DialogSum and QMSum data sets to records."""

from collections.abc import Iterator

from ctrlkit import DocumentError, Record
from ctrlkit.toolkit import FROM_REFERENCE, parse_terms
from ctrlkit_plugins.readers.columns import Row
from ctrlkit_plugins.readers.plain_text import parse_text
from ctrlkit_plugins.readers.rows import convert_to_text

REFERENCE_TARGETS = dict.fromkeys(("length", "extractiveness", "specificity"), FROM_REFERENCE)


def build_macsum_records(id_: str, row: Row) -> Iterator[Record]:
    """Yield a record per reference. Numeric targets are measured on it, since MACSum's own classes overlap."""
    try:
        text = convert_to_text(row["source"])
        references = [(reference["summary"], reference["control_attribute"]) for reference in row["references"]]
    except (KeyError, TypeError) as error:
        raise DocumentError(f"not a MACSum row: missing key {error}") from None
    speakers = parse_text(Record(id_, text)).speakers
    for index, (summary, controls) in enumerate(references):
        # Some speaker controls name a person who has no turn.
        requested_speakers = parse_terms(controls["speaker"]) if controls.get("speaker", "").strip() else ()
        targets = {
            "topic": controls.get("topic", "").strip(),
            "speaker": [name for name in requested_speakers if name in speakers],
        }
        given_targets = {name: value for name, value in targets.items() if value}
        yield Record(f"{id_}-{index}", text, summary, REFERENCE_TARGETS | given_targets)


def build_dialogsum_records(id_: str, row: Row) -> Iterator[Record]:
    suffixes = [suffix for suffix in ("", "1", "2", "3") if f"summary{suffix}" in row]
    if "dialogue" not in row or not suffixes:
        raise DocumentError("not a DialogSum row: it needs 'dialogue', and 'summary' or 'summary1'")
    for suffix in suffixes:
        topic = {"topic": row[f"topic{suffix}"]} if row.get(f"topic{suffix}") else {}
        text = convert_to_text(row["dialogue"])
        yield Record(f"{id_}-{suffix}".rstrip("-"), text, row[f"summary{suffix}"], REFERENCE_TARGETS | topic)


def build_qmsum_records(id_: str, row: Row) -> Iterator[Record]:
    try:
        text = convert_to_text(row["meeting_transcripts"])
        answers = [query["answer"] for query in row["general_query_list"]]
    except (KeyError, TypeError) as error:
        raise DocumentError(f"not a QMSum row: missing key {error}") from None
    yield Record(id_, text, " ".join(answers) or None)
