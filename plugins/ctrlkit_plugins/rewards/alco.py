"""ALCO's rewards: equations 1, 4 and 5. The recipe combines them into equation 6."""

from collections.abc import Sequence
from pathlib import Path

import attrs
from attrs.validators import ge

from ctrlkit import Device, DocumentError, Draft, Reward, option, words
from ctrlkit_plugins.backbones.rewriting import RewriterBackbone
from ctrlkit_plugins.models.alco.checkpoint import Checkpoint
from ctrlkit_plugins.text.lexical import compute_rouge_1, compute_rouge_l
from ctrlkit_plugins.text.locating import find_source_span


def _get_reference(draft: Draft) -> str:
    if draft.task.reference is None:
        raise DocumentError("it has no reference summary")
    return draft.task.reference


@attrs.define
class RougeL(Reward):
    """ROUGE-L F1 against the reference."""

    name = "rouge_l"
    needs_reference = True

    def score(self, draft: Draft) -> float:
        return compute_rouge_l(draft.text, _get_reference(draft))


@attrs.define
class Rouge1(Reward):
    """ROUGE-1 F1 against the reference."""

    name = "rouge_1"
    needs_reference = True

    def score(self, draft: Draft) -> float:
        return compute_rouge_1(draft.text, _get_reference(draft))


@attrs.define
class Alc(Reward):
    """Adaptive length control: -rho * max(epsilon, surplus words) / reference words * ROUGE-L."""

    needs_reference = True
    rho: float = option(1.0, "the weight of the overlength penalty", ge(0))
    epsilon: float = option(1e-4, "the minimum number of surplus words", ge(0))

    @property
    def normalized(self) -> bool:
        return False

    def score(self, draft: Draft) -> float:
        reference = _get_reference(draft)
        if not (reference_word_count := len(words(reference))):
            return 0.0
        return (
            -self.rho
            * max(self.epsilon, len(words(draft.text)) - reference_word_count)
            / reference_word_count
            * compute_rouge_l(draft.text, reference)
        )


@attrs.define
class Sem(Reward):
    """Saliency estimation: ROUGE-L between a source sentence and the paraphraser's recovery of it from its rewrite."""

    checkpoint: Path | None = option(None, "an output directory of alco-train; by default, the bundled checkpoint")
    device: Device = option(Device("auto"), "by default, the recipe's")

    def ready(self) -> None:
        Checkpoint(self.checkpoint).load_architecture()

    def versions(self) -> dict[str, str]:
        return {"paraphraser": Checkpoint(self.checkpoint).compute_digest("paraphraser")}

    def paraphrase_sentences(self, drafts: Sequence[Draft]) -> list[str]:
        """Return the paraphrase of every sentence of every draft, as one flat list."""
        paraphraser = RewriterBackbone(Checkpoint(self.checkpoint), "paraphraser", self.device)
        pairs = [(draft.task, sentence.text) for draft in drafts for sentence in draft.sentences]
        # A sentence with no finished paraphrase is compared as it is.
        return [
            (beams or [text])[0] for beams, (_, text) in zip(paraphraser.rewrite_sentences(pairs), pairs, strict=True)
        ]

    def score_batch(self, drafts: Sequence[Draft]) -> list[float]:
        paraphrases = iter(self.paraphrase_sentences(drafts))
        return [
            sum(compute_rouge_l(next(paraphrases), source) for source in _get_source_texts(draft))
            / max(1, len(draft.sentences))
            for draft in drafts
        ]


def _get_source_texts(draft: Draft) -> list[str]:
    document = draft.task.document
    return [document.text[slice(*(s.span or find_source_span(document, s.text) or (0, 0)))] for s in draft.sentences]
