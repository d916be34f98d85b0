"""The speech-act labels of meeting sentences, and the encoder that classifies them in each language."""

from typing import NamedTuple

ACTS = ("promise", "request", "decision", "open", "other")


class ActEncoder(NamedTuple):
    model: str
    layers: int
    weights_file: str


ENGLISH_ENCODER, MULTILINGUAL_ENCODER = ENCODERS = (
    ActEncoder("cross-encoder/nli-deberta-v3-base", 8, "acts-english.safetensors"),
    ActEncoder("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 12, "acts-multilingual.safetensors"),
)


def get_act_encoder(language: str) -> ActEncoder:
    return ENGLISH_ENCODER if language == "en" else MULTILINGUAL_ENCODER
