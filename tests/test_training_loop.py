"""The training loop's TensorBoard log and state file."""

import json
import struct

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from tensorboardX.proto.event_pb2 import Event

from ctrlkit_plugins.models.schedule import Schedule
from ctrlkit_plugins.models.training_loop import TrainingLoop

LENGTH_BYTES, CHECKSUM_BYTES = 8, 4


def read_scalars(directory):
    """Parse the TFRecord files of the stage "toy" into a list of (step, value) for each tag."""
    scalars = {}
    for path in sorted((directory / "tensorboard/toy").iterdir()):
        with path.open("rb") as file:
            while header := file.read(LENGTH_BYTES + CHECKSUM_BYTES):
                event = Event.FromString(file.read(struct.unpack_from("<Q", header)[0]))
                file.read(CHECKSUM_BYTES)
                for value in event.summary.value:
                    scalars.setdefault(value.tag, []).append((event.step, value.simple_value))
    return scalars


def train_weight(directory, interrupted_step=None, steps=6, state_name="toy.state"):
    """Minimize a scalar weight. Its gradient is constant, so each Adam step subtracts the learning rate."""
    weight = torch.zeros((), requires_grad=True)

    def compute_loss(step):
        if step == interrupted_step:
            raise KeyboardInterrupt
        return 1 * weight

    directory.mkdir(exist_ok=True)
    schedule = Schedule(steps=steps, learning_rate=0.5, validate_every=3)
    loop = TrainingLoop("toy", directory / state_name, {"weight": weight}, schedule, seed=0)
    loop.train(compute_loss, lambda: -weight.item(), directory)
    return weight.item()


def test_event_file_has_loss_learning_rate_and_validation(tmp_path):
    train_weight(tmp_path)
    assert read_scalars(tmp_path) == {
        "toy/loss": [(step + 1, pytest.approx(-0.5 * step, abs=1e-5)) for step in range(6)],
        "toy/learning_rate": [(step + 1, 0.5) for step in range(6)],
        "toy/validation": [(step, pytest.approx(0.5 * step, abs=1e-5)) for step in (0, 3, 6)],
    }


@pytest.mark.parametrize("interrupted_step", [0, 2, 3, 5])
def test_resumed_run_logs_each_step_once(tmp_path, interrupted_step):
    train_weight(tmp_path / "uninterrupted")
    with pytest.raises(KeyboardInterrupt):
        train_weight(tmp_path / "resumed", interrupted_step)
    assert len(read_scalars(tmp_path / "resumed").get("toy/loss", [])) == interrupted_step
    train_weight(tmp_path / "resumed")
    assert read_scalars(tmp_path / "resumed") == read_scalars(tmp_path / "uninterrupted")


def test_run_with_other_settings_replaces_the_log(tmp_path):
    train_weight(tmp_path)
    for path in (tmp_path / "tensorboard/toy").iterdir():
        path.rename(path.with_name("events.out.tfevents.0.earlier"))
    train_weight(tmp_path, steps=2, state_name="other.state")
    assert [step for step, _ in read_scalars(tmp_path)["toy/loss"]] == [1, 2]


def test_state_without_step_history_resumes(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train_weight(tmp_path, interrupted_step=4)
    with safe_open(path := tmp_path / "toy.state", "pt") as file:
        curve = json.loads(file.metadata()["progress"])["curve"]
    progress = {"step": 3, "stale": 0, "halvings": 1, "losses": [], "curve": curve}
    save_file({name: t.clone() for name, t in load_file(path).items()}, path, {"progress": json.dumps(progress)})
    assert train_weight(tmp_path) == pytest.approx(-3 * 0.5 - 3 * 0.25, abs=1e-5)
    assert [step for step, _ in read_scalars(tmp_path)["toy/validation"]] == [0, 3, 6]
