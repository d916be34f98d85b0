"""The loop of every training stage, with validation, early stopping, logging and resumable state."""

import json
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs
import torch
from safetensors import safe_open
from safetensors.torch import save
from tensorboardX import SummaryWriter
from torch import Tensor
from tqdm import trange

from ctrlkit import UsageError
from ctrlkit.toolkit import derive_seed, replacing, show
from ctrlkit_plugins.models.learning_curves import Curve, open_event_writer, write_curve
from ctrlkit_plugins.models.schedule import Schedule

SAVE_INTERVAL_SECONDS = 30


@attrs.define
class TrainingState:
    """The state file stores each field under its alias."""

    step: int = 0
    plateau_count: int = attrs.field(default=0, alias="stale")
    halving_count: int = attrs.field(default=0, alias="halvings")
    recent_losses: list[float] = attrs.field(factory=list, alias="losses")
    curve: Curve = attrs.Factory(list)
    step_history: list[tuple[int, float, float]] = attrs.Factory(list)
    """The step, loss and learning rate of each optimizer step."""


class TrainingLoop:
    """Trains `parameters` with Adam.

    Args:
        stage: The name of the stage in messages, curves and TensorBoard.
        state_path: The state file. If it exists, training resumes from it.
        seed: With the step index, seeds torch before each step, so that a resumed run gives the same weights.
    """

    def __init__(
        self, stage: str, state_path: Path, parameters: Mapping[str, Tensor], schedule: Schedule, seed: int
    ) -> None:
        self.stage, self.state_path, self.parameters = stage, state_path, parameters
        self.schedule, self.seed = schedule, seed
        self.optimizer = torch.optim.Adam(parameters.values())
        self.best_parameters = self._copy_parameters()
        self.state = self._load_state() if state_path.exists() else TrainingState()
        self._last_save_time = time.monotonic()

    def train(
        self, compute_loss: Callable[[int], Tensor], compute_score: Callable[[], float], output_directory: Path
    ) -> None:
        """Train until the last step or early stopping, then restore the parameters with the best validation score.

        Args:
            compute_loss: Returns the loss of the batch at a step index.
            compute_score: Returns the validation score. Higher is better.
            output_directory: Receives the learning curves.

        Raises:
            UsageError: A loss is not finite.
        """
        state, schedule = self.state, self.schedule
        with open_event_writer(output_directory, self.stage) as writer:
            for logged_step in state.step_history:
                self._log_step(writer, *logged_step)
            for point in state.curve:
                self._log_validation(writer, point)
            if not state.curve:
                self._log_validation(writer, self._run_validation(compute_score))
            for step in trange(state.step, schedule.steps, desc=self.stage, leave=False, disable=None):
                if state.plateau_count >= schedule.patience:
                    break
                torch.manual_seed(derive_seed(self.seed, step))
                self._run_optimizer_step(compute_loss(step))
                self._log_step(writer, *state.step_history[-1])
                if state.step % schedule.validate_every == 0 or state.step == schedule.steps:
                    self._log_validation(writer, self._run_validation(compute_score))
                elif time.monotonic() - self._last_save_time > SAVE_INTERVAL_SECONDS:
                    self._save_state()
        self._assign_parameters(self.best_parameters)
        write_curve(output_directory, self.stage, state.curve)

    def _log_step(self, writer: SummaryWriter, step: int, loss: float, learning_rate: float) -> None:
        writer.add_scalar(f"{self.stage}/loss", loss, step)
        writer.add_scalar(f"{self.stage}/learning_rate", learning_rate, step)

    def _log_validation(self, writer: SummaryWriter, point: Mapping[str, float]) -> None:
        writer.add_scalar(f"{self.stage}/validation", point["validation"], int(point["step"]))

    def _run_optimizer_step(self, loss: Tensor) -> None:
        state = self.state
        if not loss.isfinite():
            raise UsageError(f"{self.stage}: the loss is {loss.item()} at step {state.step}; lower learning_rate")
        learning_rate = self.optimizer.param_groups[0]["lr"] = self.schedule.learning_rate / 2**state.halving_count
        self.optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.parameters.values(), self.schedule.clip)
        self.optimizer.step()
        state.step += 1
        state.recent_losses.append(loss.item())
        state.step_history.append((state.step, loss.item(), learning_rate))

    def _run_validation(self, compute_score: Callable[[], float]) -> dict[str, float]:
        state = self.state
        with torch.no_grad():
            point = {"step": state.step, "validation": compute_score()}
        if all(point["validation"] > earlier["validation"] for earlier in state.curve):
            self.best_parameters, state.plateau_count = self._copy_parameters(), 0
        else:
            state.plateau_count += 1
            state.halving_count += 1
        if state.recent_losses:
            point["loss"] = sum(state.recent_losses) / len(state.recent_losses)
        state.curve.append(point)
        state.recent_losses = []
        self._save_state()
        show(f"{self.stage}: " + ", ".join(f"{name} {value:.5g}" for name, value in point.items()))
        return point

    def _copy_parameters(self) -> dict[str, Tensor]:
        return {name: parameter.detach().clone() for name, parameter in self.parameters.items()}

    @torch.no_grad()
    def _assign_parameters(self, values: Mapping[str, Tensor]) -> None:
        for name, parameter in self.parameters.items():
            parameter.copy_(values[name])

    def _save_state(self) -> None:
        groups = {"now": self.parameters, "best": self.best_parameters, **self.optimizer.state_dict()["state"]}
        tensors = {
            f"{group}/{name}": tensor.detach().cpu().contiguous()
            for group, named_tensors in groups.items()
            for name, tensor in named_tensors.items()
        }
        fields = {field.alias: getattr(self.state, field.name) for field in attrs.fields(TrainingState)}
        with replacing(self.state_path) as temporary_path:
            temporary_path.write_bytes(save(tensors, {"progress": json.dumps(fields)}))
        self._last_save_time = time.monotonic()

    def _load_state(self) -> TrainingState:
        groups: dict[str, Any] = {}
        with safe_open(self.state_path, "pt") as file:
            for key in file.keys():  # noqa: SIM118
                group, name = key.split("/", 1)
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
            state = TrainingState(**json.loads(file.metadata()["progress"]))
        self._assign_parameters(groups.pop("now"))
        self.best_parameters = groups.pop("best")
        optimizer_state = {int(parameter_index): tensors for parameter_index, tensors in groups.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": optimizer_state})
        return state
