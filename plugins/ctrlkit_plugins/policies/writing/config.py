"""The hyperparameters of the policy `write`."""

import attrs
from attrs.validators import ge, gt, le

from ctrlkit import option


@attrs.frozen
class QuotationConfig:
    """When source sentences are candidates beside generated ones."""

    prose_ratio: float = option(5.0, "quote from the start if the source is at most this many times as long", ge(0))
    transcript_ratio: float = option(2.5, "that ratio for a transcript", ge(0))
    pool_size: int = option(40, "the quotable sentences kept for each part of a summary", ge(0))
    candidates: int = option(6, "the quotations that are candidates at each step", ge(0))
    min_score: float = option(0.1, "the minimum ranker score of a quotation", ge(0), le(1))
    min_content_words: int = option(4, "the minimum number of content words in a quotation", ge(0))
    max_content_words: int = option(24, "the maximum number of content words in a quotation", ge(0))
    likelihood: float = option(0.6, "assigned to a quotation; that of a typical generated sentence", gt(0), le(1))


@attrs.frozen
class GenerationConfig:
    part_words: int = option(200, "a longer summary is written in parts, each from its own evidence", gt(0))
    answer_evidence_ratio: float = option(2.0, "the evidence for an answer, relative to that for a summary", gt(0))
    narrow_length_ratio: float = option(1.1, "scales the length in a topic's prompt, where the model ends early", gt(0))
    top_p: float = option(0.95, "the nucleus sampling threshold", gt(0), le(1))
    unigram_copy_bias: float = option(0.5, "the logit bias of a token that follows the last one in a topic's evidence")
    bigram_copy_bias: float = option(0.75, "the additional bias of one that follows the last two")
    long_sentence_words: int = option(10, "past this length a full stop is favoured, since late clauses err", ge(0))
    stop_bias_per_word: float = option(0.5, "the logit bias of that full stop, per further word", ge(0))
    max_stop_bias: float = option(5.0, "the maximum of that bias", ge(0))
    max_sentence_words: int = option(45, "decoding of a sentence stops past this length", gt(0))
    first_sentence_words: int = option(22, "a first sentence may be this long, so that it keeps its caveats", ge(0))
    overshoot_words: int = option(4, "the words that decoding may run past the word budget", ge(0))
    min_remaining_words: int = option(5, "a draft ends when its word budget is below this", ge(0))
    last_sentence_words: int = option(28, "with at most this word budget, the next sentence counts as the last", ge(0))
    last_sentence_ratio: float = option(1.5, "scales `candidates` for the last sentence, which sets the length", gt(0))
    max_retries: int = option(1, "the further rounds of sampling after every candidate is vetoed", ge(0))
    fallback_weight: float = option(0.05, "the prior weight of quoting or stopping early; a sample has 1", gt(0))
    quotations: QuotationConfig = option(QuotationConfig(), "when source sentences are candidates too")
