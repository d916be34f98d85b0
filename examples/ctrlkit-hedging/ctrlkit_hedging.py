from ctrlkit import Attribute, Draft, words

HEDGES = {"may", "might", "could", "perhaps", "possible", "possibly", "likely", "about", "expects"}


class Hedging(Attribute):
    """How many words of doubt the summary has."""

    def measure(self, draft: Draft) -> float:
        return sum(word in HEDGES for word in words(draft.text))
