"""Migrates the recipes and run records of earlier releases."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ctrlkit.toolkit import Upgrade

RULE_BASED_OPTIONS = ("checker", "drafter", "embedder")
REMOVED_POLICY_OPTIONS = {"compose": RULE_BASED_OPTIONS, "write": (*RULE_BASED_OPTIONS, "floor")}
REMOVED_REWARD_OPTIONS = {"salience": "embedder", "readability": "unintroduced"}
FORMER_MODELS = ("HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct")
FORMER_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
FORMER_REWARDS = ["salience", "readability", "within_targets"]
ADDED_REWARDS = ["first_choice", "likelihood", "entailment", "fidelity"]
SERVER_BACKBONES = ("server", "ollama")
WRITE_OPTIONS = ("evidence_words", "languages", "whole_drafts", "prompts", "selector", "fallback", "generation")
WRITE_REWARDS = (*ADDED_REWARDS, "salience", "readability", "novelty", "support")
BEAM_WIDTH_DIVISOR = 16
"""Maps the former beam width of 24 to 1, since under `write` each draft costs generations."""


def find_upgrades(recipe: Mapping[str, Any]) -> Iterator[Upgrade]:
    yield from _upgrade_rewards(recipe.get("reward"), "reward")
    policy = {"name": name} if isinstance(name := recipe.get("policy"), str) else name
    if not isinstance(policy, dict):
        return
    if _get_name(policy) == "draft":
        yield from _remove_options(policy, "with this backbone the policy is 'draft'", WRITE_OPTIONS)
        checks = recipe.get("checks")
        if isinstance(checks, list) and "support" in (names := list(map(_get_name, checks))) and "audit" not in names:
            note = "under 'draft', the check 'audit' replaces 'novelty' and 'support'"
            yield Upgrade(note, {"checks": _replace_write_checks(checks)})
    elif _get_name(policy) in ("compose", "write"):
        yield from _upgrade_compose_or_write(recipe, policy)


def _upgrade_compose_or_write(recipe: Mapping[str, Any], policy: Mapping[str, Any]) -> Iterator[Upgrade]:
    is_write = _get_name(policy) == "write"
    if is_write or policy.get("drafter"):
        has_server = _get_name(recipe.get("backbone")) in SERVER_BACKBONES
        if has_server or str(policy.get("whole_drafts")).casefold() == "true":
            yield _upgrade_to_draft(recipe)
            return
        # Every run record of `write` holds these two, which had no effect on a local model.
        yield from _remove_options(policy, "'write' no longer writes whole drafts", ["whole_drafts", "prompts.revise"])
    if policy.get("embedder", FORMER_EMBEDDER) != FORMER_EMBEDDER:
        note = "policy.embedder is now attributes.topic.embedder"
        yield Upgrade(note, {"attributes.topic.embedder": policy["embedder"]})
    if not is_write and policy.get("drafter"):
        yield from _upgrade_to_write(recipe)
    elif removed := [key for key in REMOVED_POLICY_OPTIONS[_get_name(policy)] if key in policy]:
        reason = "a model writes, and 'checks' verify each sentence" if is_write else "it quotes whole sentences"
        note = f"the policy has no {' or '.join(removed)} now: {reason}"
        yield Upgrade(note, removed=[f"policy.{key}" for key in removed])


def _remove_options(policy: Mapping[str, Any], reason: str, paths: Sequence[str]) -> Iterator[Upgrade]:
    def has_option(path: str) -> bool:
        parent, _, key = path.rpartition(".")
        return isinstance(options := policy.get(parent) if parent else policy, dict) and key in options

    if removed := [f"policy.{path}" for path in paths if has_option(path)]:
        yield Upgrade(f"{reason}, so it leaves out {' and '.join(removed)}", removed=removed)


def _replace_write_checks(checks: Any) -> list[Any]:
    """Return the user's own checks, followed by 'audit'."""
    listed_checks = checks if isinstance(checks, list) else [checks]
    return [*(check for check in listed_checks if _get_name(check) not in WRITE_REWARDS), "audit"]


def _upgrade_to_draft(recipe: Mapping[str, Any]) -> Upgrade:
    """Keep the forms, and any rewards and checks of the user's own."""
    policy, reward, checks = recipe["policy"], recipe.get("reward"), recipe.get("checks") or []
    kept_options = {key: policy[key] for key in ("backbone", "forms") if isinstance(policy, dict) and key in policy}
    values = {"policy": {"name": "draft"} | kept_options, "checks": _replace_write_checks(checks)}
    if isinstance(reward, dict) and _get_name(reward) == "sum" and isinstance(reward.get("rewards"), list):
        kept_rewards = [item for item in reward["rewards"] if _get_name(item) not in WRITE_REWARDS]
        values["reward.rewards"] = kept_rewards or ["within_targets"]
    return Upgrade("'write' no longer writes whole drafts, so the policy is 'draft', with the check 'audit'", values)


def _upgrade_to_write(recipe: Mapping[str, Any]) -> Iterator[Upgrade]:
    backbone = recipe["policy"]["drafter"].get("backbone") if isinstance(recipe["policy"]["drafter"], dict) else None
    note = "'compose' with a drafter is now the policy 'write', with the checks 'novelty' and 'support'"
    # A run's record repeats the recipe's backbone inside the drafter.
    moved = {"backbone": backbone} if backbone and not recipe.get("backbone") else {}
    yield Upgrade(note, {"policy": "write", "checks": ["novelty", "support"]} | moved)
    backbone, reward, searcher = recipe.get("backbone") or backbone, recipe.get("reward"), recipe.get("searcher")
    if isinstance(backbone, dict) and backbone.get("model") in FORMER_MODELS and _get_name(backbone) == "huggingface":
        model = {"backbone.model": "HuggingFaceTB/SmolLM3-3B", "backbone.dtype": "int8", "backbone.revision": None}
        yield Upgrade(f"{backbone['model']} is too small to write and check, so the model is SmolLM3-3B", model)
    summed_rewards = reward.get("rewards") if isinstance(reward, dict) and _get_name(reward) == "sum" else None
    if list(map(_get_name, summed_rewards or [])) == FORMER_REWARDS:
        added = {f"reward.rewards.{index}": name for index, name in enumerate(ADDED_REWARDS, len(FORMER_REWARDS))}
        yield Upgrade(f"the reward gains {', '.join(ADDED_REWARDS)}", added)
    if isinstance(searcher, dict) and _get_name(searcher) == "beam" and isinstance(searcher.get("width"), int):
        width = max(1, searcher["width"] // BEAM_WIDTH_DIVISOR)
        yield Upgrade(f"the beam's width is {width}", {"searcher.width": width, "searcher.retries": 2})


def _upgrade_rewards(reward: Any, path: str) -> Iterator[Upgrade]:
    if isinstance(reward, list):
        for index, item in enumerate(reward):
            yield from _upgrade_rewards(item, f"{path}.{index}")
    elif isinstance(reward, dict):
        if (removed := REMOVED_REWARD_OPTIONS.get(str(_get_name(reward)))) in reward:
            yield Upgrade(
                f"'{reward['name']}' scores any policy's drafts, and has no {removed}", removed=[f"{path}.{removed}"]
            )
        for key in ("reward", "rewards"):
            yield from _upgrade_rewards(reward.get(key), f"{path}.{key}")


def _get_name(component: Any) -> Any:
    return component.get("name") if isinstance(component, dict) else component
