"""Glossary: corrects the spelling of names and terms, such as those that speech recognition got wrong."""

from collections.abc import Iterator
from functools import lru_cache

import attrs
import regex
from attrs.validators import ge, le

from ctrlkit import Document, Draft, Target, Task, option, remembered
from ctrlkit_plugins.attributes.phrases import PhraseList
from ctrlkit_plugins.text.prose import join_names
from ctrlkit_plugins.text.word_budget import trim_to_max_length

EXACT_MATCH_SCORE = 100
_WORD_PATTERN = regex.compile(r"\w+(?:-\w+)*")


@attrs.frozen
class FuzzyMatchConfig:
    min_length: int = option(4, "a word with fewer letters must match exactly", ge(0))
    min_score: float = option(85.0, "the minimum edit similarity to a term, in percent", ge(0), le(100))
    min_homophone_score: float = option(70.0, "that minimum if the Metaphone codes are equal", ge(0), le(100))


@attrs.define
class Glossary(PhraseList):
    """Names and terms, to be spelled as given. `Fossil=FOCIL` maps a misspelling. It measures those left misspelled."""

    label = "glossary"
    matching: FuzzyMatchConfig = option(FuzzyMatchConfig(), "how similar to a term a misspelled name must be")

    def measure(self, draft: Draft) -> float:
        return sum(len(list(self._find_misspellings(draft.task, sentence.text))) for sentence in draft.sentences)

    def instruction(self, target: Target, value: float | None = None) -> str:
        return f"Spell these as given: {join_names(target.terms)}."

    def finish(self, summary: Draft) -> Draft:
        def correct_text(text: str) -> str:
            for start, end, term in reversed(list(self._find_misspellings(summary.task, text))):
                summary.task.notes.append(f"'{text[start:end]}' is written '{term}'.")
                text = text[:start] + term + text[end:]
            return text

        sentences = (
            attrs.evolve(s, text=correct_text(s.text), owner=s.owner and correct_text(s.owner))
            for s in summary.sentences
        )
        return trim_to_max_length(attrs.evolve(summary, sentences=tuple(sentences)))

    def _find_misspellings(self, task: Task, text: str) -> Iterator[tuple[int, int, str]]:
        """Yield the start, end and correct term of each misspelling in `text`. They do not overlap."""
        entries = [entry.rpartition("=") for entry in self.get_phrases(task)]
        aliases = {_normalize_phrase(alias): term.strip() for alias, _, term in entries if alias}
        terms, words, match_end = [term.strip() for *_, term in entries], list(_WORD_PATTERN.finditer(text)), 0
        max_words = 1 + max(len("".join(entry).split()) for entry in entries)
        for index, start in enumerate(word.start() for word in words):
            matches = [
                (score, word.end(), term)
                for word in words[index : index + max_words]
                if start >= match_end
                for score, term in self._match_terms(task.document, text[start : word.end()], aliases, terms)
            ]
            if matches:
                _, match_end, term = max(matches)
                if text[start:match_end] != term:
                    yield start, match_end, term

    def _match_terms(
        self, document: Document, phrase: str, aliases: dict[str, str], terms: list[str]
    ) -> Iterator[tuple[float, str]]:
        """Yield (score, term) pairs. Only a phrase that the source capitalizes is matched fuzzily."""
        if not all(character.isalnum() or character in " -_" for character in phrase):
            return
        if (normalized := _normalize_phrase(phrase)) in aliases:
            yield EXACT_MATCH_SCORE, aliases[normalized]
        is_name = not _find_capitalized_words(document).isdisjoint(_WORD_PATTERN.findall(phrase))
        if phrase in terms or (is_name and phrase not in document.speakers):
            scores = ((_score_match(normalized, _normalize_phrase(term), self.matching), term) for term in terms)
            yield from ((score, term) for score, term in scores if score)


def _normalize_phrase(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


@lru_cache(maxsize=1 << 12)
def _score_match(phrase: str, term: str, config: FuzzyMatchConfig) -> float:
    """Return the edit similarity in percent, or 0 if `phrase` is not a spelling of `term`."""
    from jellyfish import metaphone
    from rapidfuzz.fuzz import ratio

    has_same_digits = [*filter(str.isdigit, phrase)] == [*filter(str.isdigit, term)]
    if min(len(phrase), len(term)) < config.min_length or not has_same_digits or phrase in (f"{term}s", f"{term}es"):
        return EXACT_MATCH_SCORE if phrase == term else 0
    threshold = config.min_homophone_score if metaphone(phrase) == metaphone(term) else config.min_score
    return score if (score := ratio(phrase, term)) >= threshold else 0


@remembered
def _find_capitalized_words(document: Document) -> set[str]:
    """Return the words that are not lowercase, other than the first of each sentence."""
    return {word for s in document.sentences for word in _WORD_PATTERN.findall(s.text)[1:] if not word.islower()}
