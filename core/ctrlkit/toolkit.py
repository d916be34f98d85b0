"""The public names for plugins that read files, steer a model, train, print or serve."""

from ctrlkit.base.component import FromFile
from ctrlkit.base.concurrency import Job, Scheduler, raise_if_cancelled, result_of
from ctrlkit.base.console import (
    BIDI_OVERRIDES,
    escape_markdown,
    format_achieved,
    number,
    remove_control_characters,
    show,
    table,
)
from ctrlkit.base.document import Block, Cue, PageStart
from ctrlkit.base.errors import blame, suggest
from ctrlkit.base.extras import extra, require
from ctrlkit.base.files import replacing
from ctrlkit.base.progress import SentencesEvent, StageEvent, status, track_progress
from ctrlkit.base.target_parsing import parse_terms
from ctrlkit.base.text import Span, is_closed, join, line_spans, terms
from ctrlkit.base.text_encoding import decode
from ctrlkit.base.versions import code_version
from ctrlkit.draft import Goal, derive_seed, measure, meets_targets
from ctrlkit.driver import Driver
from ctrlkit.hooks import Steps
from ctrlkit.kinds.backbone import Guide, Nudge
from ctrlkit.kinds.comparison import COST_FIELDS, Comparison, list_fields
from ctrlkit.kinds.metric import Estimate
from ctrlkit.kinds.result import origin
from ctrlkit.recipes.catalog import get_description
from ctrlkit.recipes.recipe import FROM_REFERENCE
from ctrlkit.recipes.subcommand import Subcommand
from ctrlkit.recipes.unbuild import unbuild
from ctrlkit.recipes.upgrade import Upgrade
from ctrlkit.runs.editing import SentenceEdit, edit_result
from ctrlkit.runs.inputs import is_file_name, list_readable_suffixes, read_source
from ctrlkit.runs.pipeline import Pipeline, make_task
from ctrlkit.runs.runner import check_ready
