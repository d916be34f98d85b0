"""The structural context of each sentence: its block, headings and lead-in."""

from typing import NamedTuple

from ctrlkit import Document, remembered
from ctrlkit.toolkit import Block

COLONS = (":", "：")
SUMMARY_HEADINGS = frozenset(
    """abstract summary tl overview synopsis conclusion conclusions decision decisions takeaways highlights
    zusammenfassung fazit résumé resumen conclusiones resumo conclusão sommario riassunto conclusioni""".split()
)
BACK_MATTER_HEADINGS = frozenset(
    """references bibliography acknowledgements acknowledgments contents checklist changelog footnotes sources
    literatur literaturverzeichnis inhalt références bibliographie referencias bibliografía bibliografia""".split()
)
"""The conventional names of sections, in the languages that the default model writes."""
DEFAULT_BLOCK = Block("paragraph", (0, 0))


class SentenceContext(NamedTuple):
    """`headings` and `lead_in` are indices into `Document.sentences`."""

    block: Block
    headings: tuple[int, ...]
    """The outermost first."""
    lead_in: int | None
    """The sentence that introduces a list item, or the header of a table row."""


@remembered
def build_sentence_contexts(document: Document) -> list[SentenceContext]:
    contexts: list[SentenceContext] = []
    headings: dict[int, int] = {}
    lead_ins_by_level: dict[int, int | None] = {}
    for index, sentence in enumerate(document.sentences):
        block = sentence.block or DEFAULT_BLOCK
        previous = contexts[-1] if contexts else SentenceContext(DEFAULT_BLOCK, (), None)
        follows_colon = index > 0 and document.sentences[index - 1].text.endswith(COLONS)
        if document.members and document.member_at(block.span[0]) != document.member_at(previous.block.span[0]):
            headings, previous, follows_colon = {}, SentenceContext(DEFAULT_BLOCK, (), None), False
        if block.kind == "heading":
            headings = {level: heading for level, heading in headings.items() if level < block.level}
        if block.kind == "item":
            if previous.block.kind != "item":
                is_introduced = follows_colon or (previous.block.kind == "heading" and previous.block.level)
                lead_ins_by_level = {0: index - 1 if is_introduced else None}
            elif previous.block.level < block.level and follows_colon:
                lead_ins_by_level[block.level] = index - 1
            lead_ins_by_level = {level: other for level, other in lead_ins_by_level.items() if level <= block.level}
            lead_in = lead_ins_by_level[max(lead_ins_by_level)]
        elif block.kind == "row" and previous.block.kind == "row":
            lead_in = index - 1 if previous.block.level else previous.lead_in
        elif block.kind == "paragraph" and previous.block.kind == "paragraph":
            # Unmarked lines are also a list, unless a blank line separates them from the colon.
            is_next_line = document.text.count("\n", previous.block.span[1], block.span[0]) == 1
            lead_in = index - 1 if follows_colon else previous.lead_in if is_next_line else None
        else:
            lead_in = None
        contexts.append(SentenceContext(block, tuple(headings.values()), lead_in))
        if block.kind == "heading":
            headings[block.level] = index
    return contexts
