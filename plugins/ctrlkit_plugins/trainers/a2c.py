"""Advantage actor-critic, for any trainable policy and any reward."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from statistics import fmean
from typing import TYPE_CHECKING

import attrs
from attrs.validators import ge, gt, le

from ctrlkit import DocumentError, Node, Recipe, Record, Searcher, TrainablePolicy, UsageError, option
from ctrlkit.toolkit import Driver, derive_seed, make_task, show
from ctrlkit_plugins.models.schedule import Schedule
from ctrlkit_plugins.searchers.follow import Follow
from ctrlkit_plugins.searchers.sample import Sample
from ctrlkit_plugins.trainers.data_trainer import DataTrainer, Splits
from ctrlkit_plugins.trainers.example_store import Example, build_stage_name

if TYPE_CHECKING:
    from torch import Tensor

VALIDATION_BATCH_SIZE = 64
STD_EPSILON = 1e-8


@attrs.define(kw_only=True)
class A2C(DataTrainer):
    """Advantage actor-critic. A move's reward is the value of its draft minus that of the parent draft."""

    name = "a2c"
    schedule: Schedule = option(Schedule(learning_rate=1e-4), "steps, batch_size, learning_rate, patience and so on")
    rollouts: int = option(4, "episodes sampled on each document of a batch", gt(0))
    gamma: float = option(0.95, "the discount factor", ge(0), le(1))
    critic_weight: float = option(0.5, "the weight of the critic's squared error", ge(0))
    entropy_weight: float = option(0.0, "the weight of the entropy bonus", ge(0))

    def check(self, recipe: Recipe) -> None:
        super().check(recipe)
        if not isinstance(recipe.policy, TrainablePolicy) or not recipe.reward:
            raise UsageError("a2c needs a reward, and a trainable policy such as 'extract'")

    def train(self, recipe: Recipe) -> None:
        self.optimize_policy(recipe, self.store_records(recipe))

    def optimize_policy(self, recipe: Recipe, records: Splits) -> None:
        """Train `recipe.policy` on `records`, and save it in the output directory."""
        from ctrlkit_plugins.models.training_loop import TrainingLoop

        policy, schedule = recipe.policy, self.schedule
        output_directory, work_directory = self.get_directories(recipe)
        assert isinstance(policy, TrainablePolicy)

        def compute_step_loss(step: int) -> "Tensor":
            batch = records.training.sample_batch(step, schedule.batch_size, recipe.seed, schedule.examples)
            episodes = _run_episodes(recipe, Sample(self.rollouts, stop_early=False), batch, step)
            return self._compute_loss(policy, episodes)

        def compute_mean_reward() -> float:
            batches = records.validation.iterate_batches(VALIDATION_BATCH_SIZE, schedule.validation_examples)
            return fmean(leaf.value for batch in batches for leaf in _run_episodes(recipe, Follow(), batch))

        settings = self, policy, policy.versions(), recipe.reward, recipe.targets, recipe.attributes, recipe.seed
        state_path = work_directory / f"{build_stage_name('a2c', *records.file_names, *settings)}.safetensors"
        loop = TrainingLoop("a2c", state_path, policy.parameters(), schedule, recipe.seed)
        loop.train(compute_step_loss, compute_mean_reward, output_directory)
        policy.save(output_directory)

    def _compute_loss(self, policy: TrainablePolicy, leaves: Sequence[Node]) -> "Tensor":
        """ALCO's equation 3 and the critic's squared error, on returns that are standardized over the batch."""
        import torch

        steps = policy.replay([leaf.draft for leaf in leaves])
        log_probabilities, values, entropies = (torch.cat(field) for field in zip(*steps, strict=True))
        returns = values.new_tensor(
            [value for leaf in leaves for value in compute_returns(_compute_step_rewards(leaf), self.gamma)]
        )
        returns = (returns - returns.mean()) / (returns.std(correction=0) + STD_EPSILON)
        actor_loss = -(log_probabilities * (returns - values).detach()).mean()
        critic_loss = (returns - values).square().mean()
        return actor_loss + self.critic_weight * critic_loss - self.entropy_weight * entropies.mean()


def _compute_step_rewards(leaf: Node) -> list[float]:
    path = [leaf]
    while parent := path[-1].parent:
        path.append(parent)
    return [child.value - parent.value for parent, child in pairwise(reversed(path))]


def compute_returns(rewards: Sequence[float], gamma: float) -> list[float]:
    """Return the discounted sum of future `rewards` at each step (ALCO's equation 2)."""
    return list(accumulate(reversed(rewards), lambda future_return, reward: reward + gamma * future_return))[::-1]


def _run_episodes(recipe: Recipe, searcher: Searcher, batch: Iterable[Example], step: int = 0) -> list[Node]:
    """Return the terminal nodes of each document's search. A failed document is skipped, unless all fail."""
    assert recipe.policy
    tasks, errors = [], []
    for fields, _ in batch:
        try:
            tasks.append(make_task(recipe, Record(*fields)))
            tasks[-1].seed = derive_seed(tasks[-1].seed, step)
        except DocumentError as error:
            errors.append(f"{fields[0]}: {error}")
    searches = Driver(recipe.policy, searcher, recipe.reward).search(tasks)
    errors += [f"{search.task.id}: {search.error}" for search in searches if search.error]
    trees = [search.tree for search in searches if search.tree and not search.error]
    leaves = [node for tree in trees for node in tree.nodes if node.draft.final and node.parent]
    if not leaves:
        raise UsageError(f"no document of a batch can be trained on. {''.join(errors[:1])}")
    for message in errors:
        show(f"Skipping {message}")
    return leaves
