"""The hyperparameters of one training stage."""

import attrs
from attrs.validators import ge, gt, optional

from ctrlkit import option


@attrs.frozen
class Schedule:
    steps: int = option(1000, "the maximum number of optimizer steps; 0 skips the stage", ge(0))
    batch_size: int = option(32, "examples per step", gt(0))
    learning_rate: float = option(1e-3, "Adam's initial rate; halved whenever validation does not improve", gt(0))
    clip: float = option(2.0, "the maximum gradient norm", gt(0))
    validate_every: int = option(100, "steps between validations", gt(0))
    patience: int = option(3, "consecutive validations without improvement that stop the stage", gt(0))
    examples: int | None = option(None, "the maximum number of training examples", optional(gt(0)))
    validation_examples: int = option(300, "the maximum number of validation examples", gt(0))
