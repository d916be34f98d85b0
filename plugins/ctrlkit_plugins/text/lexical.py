"""Stems and word overlap, shared by rewards, metrics and policies."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, lru_cache

from ctrlkit.toolkit import terms

STOP_WORDS = frozenset(
    """a about above actually after again against ah all almost along already also although always am among an and
    another any anybody anyone anything are aren around as at away back be because been before being below between bit
    both but by can cannot could couldn d did didn do does doesn doing don done down during each eh either else enough
    even ever every everybody everyone everything few for from further get gets getting go goes going gonna got had hadn
    has hasn have haven having he her here hers herself him himself his hmm how however i if in indeed into is isn it
    its itself just kind kinda know least less let like ll lot m many may maybe me mean might mm more most much must my
    myself need neither never no nor not nothing now of off oh ok okay on once one only onto or other others our ours
    ourselves out over own per perhaps please probably quite rather re really right s said same say says see shall she
    should shouldn since so some somebody someone something sort still stuff such sure t than thank thanks that the
    their theirs them themselves then there therefore these they thing things think this those though through thus to
    too toward towards uh um under until up upon us ve very via wanna want was wasn way we well were weren what whatever
    when where whereas whether which while who whom whose why will with within without won would wouldn yeah yep yes yet
    you your yours yourself""".split()
)
NUMBER_PATTERN = re.compile(r"\d+(?:[.,:]\d+)*")
MAX_UNSTEMMED_LENGTH = 3
PRONOUNS = frozenset("he she it they his her its their him them this that these those".split())
NEGATIONS = frozenset("no not never t without cannot neither nor none".split())


@cache
def _load_stemmer() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer

    stem: Callable[[str], str] = PorterStemmer().stem
    return stem


@lru_cache(maxsize=1 << 16)
def stem_term(term: str) -> str:
    """Apply the Porter stemmer to a term of more than three characters, as rouge-score does."""
    return _load_stemmer()(term) if len(term) > MAX_UNSTEMMED_LENGTH else term


@lru_cache(maxsize=1 << 13)
def extract_stems(text: str) -> tuple[str, ...]:
    return tuple(map(stem_term, terms(text)))


@lru_cache(maxsize=1 << 13)
def extract_content_stems(text: str) -> tuple[str, ...]:
    """Return the stems of the terms that are not stop words."""
    return tuple(stem_term(term) for term in terms(text) if term not in STOP_WORDS)


def contains_phrase(text: str, phrase: str, tokenize: Callable[[str], Sequence[str]] = terms) -> bool:
    """Whether the tokens of `phrase` are a contiguous run of those of `text`."""
    return f" {' '.join(tokenize(phrase))} " in f" {' '.join(tokenize(text))} "


def build_ngrams(items: Sequence[str], size: int) -> list[tuple[str, ...]]:
    return list(zip(*(items[start:] for start in range(size)), strict=False))


def compute_f1(overlap_count: int, candidate: Sequence[str], reference: Sequence[str]) -> float:
    return 2 * overlap_count / (len(candidate) + len(reference)) if overlap_count else 0.0


def compute_lcs_length(candidate: Sequence[str], reference: Sequence[str]) -> int:
    from rapidfuzz.distance import LCSseq

    return LCSseq.similarity(candidate, reference)


def compute_rouge_l(candidate: str, reference: str) -> float:
    pair = extract_stems(candidate), extract_stems(reference)
    return compute_f1(compute_lcs_length(*pair), *pair)


def compute_rouge_1(candidate: str, reference: str) -> float:
    pair = extract_stems(candidate), extract_stems(reference)
    return compute_f1((Counter(pair[0]) & Counter(pair[1])).total(), *pair)
