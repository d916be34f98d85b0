"""Builds the requests with which a language model validates a claim."""

from collections.abc import Sequence
from itertools import groupby

from ctrlkit import Document, Request
from ctrlkit_plugins.text.lexical import extract_content_stems
from ctrlkit_plugins.text.requests import FewShot, build_yes_no_request

CAVEAT_INSTRUCTION = (
    "A sentence was shortened. Say what kind of thing the words left out are. Answer Detail if the short version is "
    "still true without them. Answer Caveat if they are a condition, exception, limit, doubt, denial or the source of "
    "a claim, without which the short version says too much."
)
CAVEAT_EXAMPLES = (
    (
        "The museum will open a second wing in 2028, as long as the city renews its grant.",
        "The museum will open a second wing in 2028.",
        "Caveat",
    ),
    (
        "The ferry, which was built in 1974 and carries 300 people, ran aground near Hull on Sunday.",
        "A ferry ran aground near Hull.",
        "Detail",
    ),
    ("Among smokers, the pill halved the risk of stroke.", "The pill halved the risk of stroke.", "Caveat"),
    (
        "Tenants can paint the walls only with the owner's written consent, which takes about a week.",
        "Tenants need consent to paint.",
        "Detail",
    ),
    ("The guard left the door open, one witness told police.", "The guard left the door open.", "Caveat"),
    (
        "Kim: So the, the quotes came in and, um, the roof is way more than we thought.",
        "The roof costs more than expected, so they will postpone the painting.",
        "Detail",
    ),
    ("The pass is valid on all trains (not at rush hour).", "The pass is valid on all trains.", "Caveat"),
    (
        "The bank, founded in Leeds, may close 30 branches next spring to cut its costs, a spokesman said.",
        "The bank says it may close 30 branches.",
        "Detail",
    ),
)


def build_support_requests(document: Document, excerpt: str, claim: str, questions: Sequence[str]) -> list[Request]:
    heading = "Text, from the transcript of a meeting" if document.speakers else "Text"
    return [build_yes_no_request(f"{heading}:\n{excerpt}\n\nClaim: {claim}\n\n{q}", group="claims") for q in questions]


def is_shortening(original: str, claim: str, min_overlap: float) -> bool:
    """Whether `claim` takes at least `min_overlap` of its content stems from `original`, and omits others."""
    stems = set(extract_content_stems(claim))
    shared_count = len(stems.intersection(extract_content_stems(original)))
    return shared_count >= min_overlap * len(stems) and bool(_extract_omitted_text(original, claim))


def build_caveat_request(original: str, claim: str) -> Request:
    """Build the request that classifies the omitted words. It lists them, since a small model overlooks omissions."""
    examples = {_render_shortening(*pair): answer for *pair, answer in CAVEAT_EXAMPLES}
    prompt = FewShot("caveats", CAVEAT_INSTRUCTION, examples)
    return prompt.build_request(_render_shortening(original, claim), choices=("Caveat", "Detail"))


def _render_shortening(original: str, claim: str) -> str:
    return f"Original: {original}\nShort: {claim}\nLeft out: {_extract_omitted_text(original, claim)}"


def _extract_omitted_text(original: str, claim: str) -> str:
    claim_stems = set(extract_content_stems(claim))
    runs = groupby(original.split(), lambda word: claim_stems.isdisjoint(extract_content_stems(word)))
    omitted_runs = (" ".join(run).strip(",.;") for is_omitted, run in runs if is_omitted)
    return " ... ".join(filter(extract_content_stems, omitted_runs))
