"""Controllable summarization: the API for users and hooks. `ctrlkit.toolkit` has the other public names."""

from ctrlkit.attribute import Alignment, Attribute
from ctrlkit.base.component import Component, Device, Location, option
from ctrlkit.base.document import Document, Sentence
from ctrlkit.base.errors import (
    BackboneError,
    ComponentError,
    CtrlkitError,
    DocumentError,
    InputError,
    NoSummaryError,
    RecipeError,
    TargetError,
    UnanswerableError,
    UsageError,
)
from ctrlkit.base.files import Source
from ctrlkit.base.memoization import remembered
from ctrlkit.base.text import sentences, words
from ctrlkit.draft import STOP, Action, Draft, Move, Room, Task, Veto
from ctrlkit.hooks import Aggregator, Policy, Reward, Searcher, TrainablePolicy
from ctrlkit.kinds.backbone import Backbone, Capabilities, Completion, Message, Request
from ctrlkit.kinds.metric import Metric
from ctrlkit.kinds.ranker import Ranker
from ctrlkit.kinds.reader import Reader, Record
from ctrlkit.kinds.result import Result, ResultSentence
from ctrlkit.kinds.writer import Writer
from ctrlkit.recipes.hookspecs import hookimpl
from ctrlkit.recipes.loader import load
from ctrlkit.recipes.recipe import Recipe, Trainer
from ctrlkit.runs.api import run, summarize
from ctrlkit.runs.comparison import compare
from ctrlkit.runs.inputs import read
from ctrlkit.target import Target
from ctrlkit.tree import Node, Tree
