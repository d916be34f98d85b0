"""Helpers for the tests of readers."""

import json

import ctrlkit
from support import parse_document

TURNS = [
    ("Mira Holt", "The oven arrives on Monday."),
    ("Jon Ek", "I cannot be there."),
    ("Mira Holt", "Then Pia signs for it."),
    ("Jon Ek", "She has the key."),
]


def read_file(directory, name, content, *overrides):
    """Write `content`, which is bytes, a string or a JSON value, and return the records read from it."""
    text = content if isinstance(content, bytes | str) else json.dumps(content)
    (directory / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return list(ctrlkit.read(ctrlkit.load("lead", *overrides, input=directory / name)))


def format_turns(template, prefix="", suffix="", turns=TURNS):
    lines = (template.format(name=name, text=text, n=index) for index, (name, text) in enumerate(turns))
    return prefix + "\n".join(lines) + suffix


def list_speaker_sentences(record):
    """Return the speaker and text of each sentence of `record`, which must have no error."""
    assert record.error is None
    return [(sentence.speaker, sentence.text) for sentence in parse_document(record).sentences]


def get_turns(document):
    return [(sentence.speaker, sentence.text) for sentence in document.sentences if sentence.block.kind == "turn"]


def get_blocks(document):
    return [(sentence.block.kind, sentence.speaker, sentence.text) for sentence in document.sentences]
