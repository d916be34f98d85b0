"""Fits the classifier that segments unpunctuated speech."""

from collections import defaultdict
from itertools import count

import attrs
from attrs.validators import gt

from ctrlkit import Recipe, Trainer, option, words
from ctrlkit_plugins.text.prose import ANNOTATION_PATTERN
from ctrlkit_plugins.text.sentence_ends import WEIGHTS_FILE, extract_gap_features
from ctrlkit_plugins.trainers.fitting import read_documents, write_weights

ADAGRAD_STEPS = 150
DECIMALS = 3


@attrs.define(kw_only=True)
class FitSentenceEnds(Trainer):
    """Logistic regression of whether a sentence ends between two words, from the two words on each side."""

    clues: int = option(6000, "how many of the most frequent unigram and bigram features get a weight", gt(0))

    def train(self, recipe: Recipe) -> None:
        import numpy

        feature_ids, rows, is_boundary = defaultdict[str, int](count().__next__), [], []
        for _, document in read_documents(recipe):
            sentences = [words(ANNOTATION_PATTERN.sub("", sentence.text)) for sentence in document.sentences]
            tokens = [word for sentence in sentences for word in sentence]
            rows += [[feature_ids[name] for name in extract_gap_features(tokens, gap)] for gap in range(len(tokens))]
            is_boundary += [index == 0 for sentence in sentences for index in range(len(sentence))]
        active_ids, labels = numpy.array(rows), numpy.array(is_boundary)
        kept_ids = numpy.argsort(-numpy.bincount(active_ids.ravel()), kind="stable")[: self.clues]
        weights, squared_gradients = numpy.zeros(len(feature_ids)), numpy.ones(len(kept_ids))
        for _ in range(ADAGRAD_STEPS):
            residuals = labels - 1 / (1 + numpy.exp(-weights[active_ids].sum(1)))
            gradient = numpy.bincount(active_ids.ravel(), residuals.repeat(active_ids.shape[1]))[kept_ids]
            gradient -= weights[kept_ids]
            squared_gradients += gradient**2
            weights[kept_ids] += gradient / numpy.sqrt(squared_gradients) / 2
        names = list(feature_ids)
        write_weights(recipe, WEIGHTS_FILE, {names[i]: round(float(weights[i]), DECIMALS) for i in kept_ids})
