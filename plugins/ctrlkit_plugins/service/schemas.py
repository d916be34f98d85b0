"""The JSON bodies of requests and responses."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, Json, JsonValue, NonNegativeInt, model_validator

from ctrlkit import Record
from ctrlkit.toolkit import Block, Cue, PageStart

MAX_BLOCK_LEVEL = 100

type Offsets = Annotated[list[NonNegativeInt], Field(min_length=2, max_length=2)]


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _omit_null_fields(cls, body: object) -> object:
        """Clients in typed languages send null for a field that is not set."""
        return {name: value for name, value in body.items() if value is not None} if isinstance(body, dict) else body


class RequestRow(RequestBody):
    """A document and its targets. `blocks`, `cues`, `page_starts` and `notes` come from `/v1/documents`."""

    document: str = Field(description="The text itself. It is never taken for a path or a URL.")
    id: str | int = "text"
    targets: dict[str, JsonValue] = Field({}, description="Target values, by attribute name.")
    speakers: dict[str, str | None] = Field({}, description="Real names, by speaker label.")
    reference: str | None = None
    blocks: list[Block] = []
    cues: list[tuple[NonNegativeInt, str, str]] = []
    page_starts: list[PageStart] = []
    notes: list[str] = []

    @model_validator(mode="after")
    def _validate_offsets(self) -> Self:
        for block in self.blocks:
            if not (0 <= block.span[0] <= block.span[1] <= len(self.document) and 0 <= block.level <= MAX_BLOCK_LEVEL):
                raise ValueError(f"the block at {list(block.span)} is outside the document, or its level is invalid")
        return self

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(
            id=record.id,
            document=record.document.encode(errors="replace").decode(),
            targets=dict(record.targets),
            speakers=dict(record.speakers),
            reference=record.reference,
            blocks=list(record.blocks),
            cues=[(cue.offset, cue.start, cue.end) for cue in record.cues],
            page_starts=list(record.page_starts),
            notes=list(record.notes),
        )

    def build_record(self) -> Record:
        return Record(
            self.id,
            self.document.replace("\r\n", " \n"),
            self.reference,
            self.targets,
            cues=tuple(Cue(*cue) for cue in self.cues),
            notes=tuple(self.notes),
            blocks=tuple(self.blocks),
            page_starts=tuple(self.page_starts),
            speakers={label: name for label, name in self.speakers.items() if name is not None},
        )


class UploadFields(RequestBody):
    """The form fields beside `file`, as JSON text. They override those of the file's own row."""

    targets: Json[dict[str, JsonValue]] = {}
    speakers: Json[dict[str, str]] = {}


class SentenceRow(BaseModel):
    text: str
    span: Offsets | None = Field(description="The best evidence, in code points of the document's text.")
    spans: list[Offsets]
    quotes: list[str]
    support: float | None = Field(description="The probability that the evidence entails it; null if unchecked.")
    evidence: str = ""
    time: list[str] = Field([], min_length=2, max_length=2)
    pages: list[int | None] = []
    item: bool = False
    section: str = ""
    owner: str = ""
    due: str = ""
    edited: bool = False


class ResultRow(BaseModel):
    """A summary with the outcome of each target, as in a results file."""

    id: str
    summary: str
    targets: dict[str, JsonValue]
    achieved: dict[str, int | float | None]
    met: dict[str, bool | None]
    sentences: list[SentenceRow]
    notes: list[str] = []
    scores: dict[str, float] = {}
    usage: dict[str, int | float] = {}
    fingerprint: str

    @model_validator(mode="after")
    def _validate_target_names(self) -> Self:
        if not self.targets.keys() == self.achieved.keys() == self.met.keys():
            raise ValueError("targets, achieved and met must have the same keys")
        return self


class KeptSentence(RequestBody):
    index: NonNegativeInt = Field(description="An index into the result's sentences.")
    text: str | None = Field(None, description="Its new text, if it was edited.")


class RevisionRequest(RequestBody):
    request: RequestRow = Field(description="The row that was summarized.")
    result: ResultRow = Field(description="Its result, unchanged.")
    sentences: list[KeptSentence] | None = Field(None, description="The sentences to keep, in order; by default, all.")


class ExportRequest(RevisionRequest):
    format: str = Field(description="The name of one of the `export_formats` of `/v1/capabilities`.")


class ParsedDocument(BaseModel):
    id: str
    row: RequestRow = Field(description="To be sent to `/v1/summaries`, with targets and speakers added.")
    text: str = Field(description="The text that all offsets index, in code points.")
    language: str
    word_count: int
    speakers: list[str]
    blocks: list[dict[str, Any]] = Field(description="Each has `kind`, `span`, `speaker` and `level`.")
    cues: list[dict[str, Any]] = Field(description="Each has `offset`, `start` and `end`.")
    page_starts: list[dict[str, Any]] = Field(description="Each has `offset` and `page`.")
    notes: list[str]


class ParsedDocuments(BaseModel):
    documents: list[ParsedDocument]
    errors: list[dict[str, str]] = Field(description="The `id` and `error` of each unreadable row.")


class ErrorDetail(BaseModel):
    type: str
    message: str


class ErrorBody(BaseModel):
    error: ErrorDetail
