"""ALCO's abstractor and paraphraser. They are frozen and greedy, so each sentence is rewritten once and cached."""

from collections.abc import Sequence

import attrs

from ctrlkit import Completion, Document, Message, Request, Task, remembered
from ctrlkit_plugins.backbones.cache import CachedBackbone
from ctrlkit_plugins.models.alco.checkpoint import Checkpoint, Part
from ctrlkit_plugins.models.hub import get_model_version


def build_rewrite_request(sentence: str) -> Request:
    return Request((Message("user", sentence),))


@attrs.define(slots=False)
class RewriterBackbone(CachedBackbone):
    """A completion has one rewrite per line, in descending order of likelihood."""

    checkpoint: Checkpoint
    part: Part
    device: str = "auto"
    beam_count: int = 1

    def get_cache_identity(self) -> object:
        base = self.checkpoint.load_architecture().rewriter
        return base, get_model_version(base), self.part, self.checkpoint.compute_digest(self.part), self.beam_count

    def complete_uncached(self, requests: Sequence[Request]) -> list[Completion]:
        from ctrlkit_plugins.models.alco.rewriter import load_rewriter

        model = load_rewriter(self.checkpoint, self.part, self.device, self.checkpoint.compute_digest(self.part))
        rewrites = model.generate_rewrites([request.messages[0].content for request in requests], self.beam_count)
        return [Completion("\n".join(lines) + "\n") for lines in rewrites]

    def rewrite_sentences(self, sentences: Sequence[tuple[Task, str]]) -> list[list[str]]:
        caches = [
            _get_rewrite_cache(self.checkpoint, self.part, self.beam_count, task.document) for task, _ in sentences
        ]
        missing = {
            (task, text): cache for (task, text), cache in zip(sentences, caches, strict=True) if text not in cache
        }
        completions = self.generate([(task, build_rewrite_request(text)) for task, text in missing])
        for ((_, text), cache), completion in zip(missing.items(), completions, strict=True):
            cache[text] = list(filter(None, completion.text.splitlines()))
        return [cache[text] for cache, (_, text) in zip(caches, sentences, strict=True)]


@remembered
def _get_rewrite_cache(_checkpoint: Checkpoint, _part: Part, _beams: int, _document: Document) -> dict[str, list[str]]:
    """Even with the cache off, a document's sentence is rewritten once."""
    return {}
