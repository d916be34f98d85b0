"""Instructions: free text that is added to the prompts of the policy and the audit."""

import attrs

from ctrlkit import Attribute, Backbone, Document, Draft, Policy, Target, option

MAX_CHARACTERS = 4000


@attrs.define
class Instructions(Attribute):
    """Free-text instructions, such as "for the board; lead with the risks". They are not measured."""

    numeric = False
    is_measured = False
    tolerance: float = attrs.field(default=0.0, init=False)
    backbone: Backbone | None = option(None, "must be set; by default, the recipe's", incidental=True)

    def is_available(self, policy: Policy) -> bool:
        return self.backbone is not None

    def parse(self, asked: object) -> Target:
        parts = asked if isinstance(asked, list | tuple) else [asked]
        if not all(isinstance(part, str) for part in parts) or not (text := "; ".join(map(str, parts)).strip()):
            raise ValueError(f"expected text, not {asked!r}; in YAML, put it in quotation marks")
        if len(text) > MAX_CHARACTERS:
            raise ValueError(f"the text has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}")
        return Target(terms=(text,))

    def fit(self, target: Target, document: Document) -> Target:
        if not self.backbone:
            raise ValueError("following instructions needs a language model, and this recipe has none; use 'default'")
        return target

    def measure(self, draft: Draft) -> float:
        return 0

    def instruction(self, target: Target, value: float | None = None) -> str:
        return f"Follow these instructions from the reader: “{target.terms[0]}”"
