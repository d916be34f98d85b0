import pytest
import torch
from transformers import AutoModelForCausalLM

import ctrlkit
from ctrlkit import Capabilities, Completion, Message, Request, sentences
from ctrlkit_plugins.backbones.huggingface import HuggingFace
from ctrlkit_plugins.policies.completion_parsing import extract_complete_sentences
from ctrlkit_plugins.policies.revise import Revise
from ctrlkit_plugins.rewards.paco import Heuristic
from support import (
    ARTICLE,
    LOCAL_CAPABILITIES,
    MEETING,
    SMALL_BACKBONE,
    SMALL_MODEL,
    Scripted,
    build_draft,
    parse_document,
)

UNREACHABLE_TARGETS = {"length": 200, "extractiveness": 10}
ARTICLE_SENTENCES = sentences(ARTICLE)
REFUSAL = "I am sorry, but I cannot help with a summary of the library."


def run_scripted(recipe, respond, *overrides, document=ARTICLE, targets=UNREACHABLE_TARGETS, capabilities=None):
    backbone = Scripted(respond, capabilities or Capabilities())
    return ctrlkit.run(recipe, *overrides, documents=[document], backbone=backbone, targets=targets)[0], backbone


def select_sentence_by_seed(request):
    return ARTICLE_SENTENCES[request.seed % 15]


def test_paco_spends_its_budget_in_pairs_and_prompts_with_the_parent_summary():
    result, backbone = run_scripted("paco", select_sentence_by_seed)
    assert [len(batch) for batch in backbone.batches] == [1, *[2] * 12, 1]
    assert result.usage["generations"] == 26
    root, *revisions = backbone.requests
    assert root.temperature == 0
    assert root.messages[0].content.startswith(ARTICLE)
    assert "about 200 words" in root.messages[0].content and "about 10 percent" in root.messages[0].content
    assert {(request.messages[0], len(request.messages)) for request in revisions} == {(root.messages[0], 3)}


@pytest.mark.parametrize(("history", "expected_indices"), [("null", [0, 1, 2]), (2, [1, 2]), (1, [2])])
def test_history_limits_the_earlier_summaries_in_a_prompt(history, expected_indices):
    completions = iter(ARTICLE_SENTENCES)
    overrides = ["policy.depth=3", f"policy.history={history}", "policy.prompts.system=Be brief."]
    _, backbone = run_scripted("one-shot", lambda _: next(completions), *overrides)
    messages = backbone.requests[-1].messages
    assert messages[:2] == backbone.requests[0].messages
    assert [message.content for message in messages[2::2]] == [ARTICLE_SENTENCES[i] for i in expected_indices]
    assert {message.role for message in messages[1::2]} == {"user"}


def test_revision_continues_a_prefix_of_its_parent():
    _, backbone = run_scripted("paco", lambda _: ARTICLE_SENTENCES[0], capabilities=LOCAL_CAPABILITIES)
    parent_words, prefixes = ARTICLE_SENTENCES[0].split(), [request.opening.split() for request in backbone.requests]
    assert all(prefix == parent_words[: len(prefix)] for prefix in prefixes)
    assert 0.5 * len(parent_words) < max(map(len, prefixes)) <= 0.85 * len(parent_words)
    assert len(set(map(len, prefixes))) > 8


def test_kept_prefix_is_shorter_than_the_target_length():
    _, backbone = run_scripted(
        "paco", lambda _: ARTICLE_SENTENCES[0], targets={"length": 10}, capabilities=LOCAL_CAPABILITIES
    )
    assert 5 <= max(len(request.opening.split()) for request in backbone.requests) <= 8


def test_no_prefix_is_kept_without_a_logits_processor():
    _, backbone = run_scripted("paco", select_sentence_by_seed, capabilities=Capabilities(assistant_prefix=True))
    assert not any(request.opening for request in backbone.requests)


@pytest.mark.parametrize(("smoothing", "expected_priors"), [(None, [0.5, 0.5]), (0.125, [0.875, 0.125])])
def test_priors_follow_the_shortfall_of_each_attribute(smoothing, expected_priors):
    # The length is three tolerances off, so its closeness is 0.25. The extractiveness is exact.
    draft = build_draft("The library will reopen.", length=10, extractiveness=100)
    (priors,) = Revise(Scripted(None), prior_smoothing=smoothing).actions([draft])
    assert list(priors.values()) == pytest.approx(expected_priors)


def test_revision_prompt_states_the_measure_the_direction_and_the_met_targets():
    targets = {"length": 30, "extractiveness": 100}
    _, backbone = run_scripted("paco", lambda _: "The library will reopen.", targets=targets)
    prompt = next(request for request in backbone.requests if len(request.messages) > 1).messages[-1].content
    assert "It has 4 words but needs about 30. Make it longer" in prompt
    assert "about 100 percent" in prompt


def test_one_shot_sends_the_root_request_of_paco():
    one_shot, paco = (run_scripted(name, select_sentence_by_seed)[1] for name in ("one-shot", "paco"))
    assert one_shot.requests == paco.requests[:1]


@pytest.mark.parametrize(
    ("recipe", "expected_count"),
    [("implicit-plan", 2), *((name, 26) for name in "joint-iterative random-sequential best-of-n greedy beam".split())],
)
def test_baseline_spends_its_budget(recipe, expected_count):
    assert run_scripted(recipe, select_sentence_by_seed)[0].usage["generations"] == expected_count


@pytest.mark.parametrize("baseline", ["greedy", "beam", "joint-iterative", "random-sequential", "paco-ablation"])
def test_baseline_decodes_revisions_as_paco_does(baseline):
    names = "history max_kept_share temperature repeat_penalty source_bias early_end_penalty stop_at_length prompts"
    policy, expected = ctrlkit.load(baseline).policy, ctrlkit.load("paco").policy
    assert [getattr(policy, name) for name in names.split()] == [getattr(expected, name) for name in names.split()]


@pytest.mark.parametrize("comparison", ["paco-aggregators", "paco-decay", "paco-rewards"])
def test_ablation_variants_differ_only_in_their_reward(comparison):
    first, *others = ctrlkit.load(comparison).variants.values()
    assert len({repr(variant.reward) for variant in (first, *others)}) == 3
    assert all((variant.policy, variant.searcher) == (first.policy, first.searcher) for variant in others)


def test_explicit_plan_is_followed_in_order():
    def respond(request):
        is_plan_request = "Plan the order" in request.messages[-1].content
        return "Extractiveness, then length." if is_plan_request else select_sentence_by_seed(request)

    prompts = [request.messages[-1].content for request in run_scripted("explicit-plan", respond)[1].requests[2:]]
    assert ["percent" in prompt for prompt in prompts] == [True, False]


def test_custom_prompt_does_not_expand_placeholders_in_the_document():
    override, document = "policy.prompts.first=Digest: $document", "It cost $targets and {x}."
    _, backbone = run_scripted("one-shot", select_sentence_by_seed, override, document=document)
    assert backbone.requests[0].messages[0].content == "Digest: It cost $targets and {x}."


def test_maximum_length_is_never_exceeded():
    def respond(_):
        return "Repairs have cost millions. Insurance covered about half."

    assert (
        run_scripted("one-shot", respond, targets={"length": "at most 6"})[0].summary == "Repairs have cost millions."
    )
    assert "no whole sentence" in run_scripted("one-shot", respond, targets={"length": "at most 2"})[0].error


def test_overflow_fails_the_document_only_at_the_first_prompt():
    overflow = Completion("", "overflow")
    assert "does not fit" in run_scripted("paco", lambda _: overflow)[0].error
    result, _ = run_scripted("paco", lambda request: overflow if len(request.messages) > 1 else "It reopens.")
    assert result.summary == "It reopens."


def build_verdict(yes_probability):
    return Completion("Yes" if yes_probability > 0.5 else "No", probabilities=(yes_probability, 1 - yes_probability))


@pytest.mark.parametrize("refusal", [REFUSAL, "I can't do that.", "Das kann ich leider nicht zusammenfassen."])
def test_unmarked_refusal_of_the_first_prompt_fails_the_document(refusal):
    result, backbone = run_scripted("paco", lambda request: build_verdict(0) if request.choices else refusal)
    assert (result.error, len(backbone.requests)) == ("the model refused to summarize this document", 2)


def test_refusal_with_no_evidence_fails_the_document_if_the_check_is_refused_too():
    assert "refused" in run_scripted("paco", lambda _: "I am sorry, but I cannot comply.")[0].error


def test_unmarked_refusal_of_a_revision_is_not_selected_although_it_meets_the_target():
    def respond(request):
        if request.choices:
            return build_verdict(0)
        return REFUSAL if len(request.messages) > 1 else ARTICLE_SENTENCES[0]

    result, _ = run_scripted("paco", respond, "budget=3", targets={"length": 13})
    assert (result.summary, result.usage["generations"]) == (ARTICLE_SENTENCES[0], 3)


@pytest.mark.parametrize("yes_probability", [1, 0.3])
def test_paraphrase_is_kept_unless_the_model_is_sure_that_it_is_a_refusal(yes_probability):
    paraphrase = "A waterlogged lending institution resumes operations soon."
    result, backbone = run_scripted(
        "paco", lambda request: build_verdict(yes_probability) if request.choices else paraphrase, "budget=1"
    )
    assert (result.summary, len(backbone.requests)) == (paraphrase, 2)


@pytest.mark.parametrize(
    ("completion", "expected_sentences"),
    [
        (Completion("Summary: They met. They then agreed to", "length"), ["They met."]),
        (Completion("Here is a summary:\n- **They** met\n"), ["They met."]),
        (Completion("Finance: It is tight.\nThey met."), ["They met."]),
        (Completion("They met at noon. They met at noon today."), ["They met at noon."]),
        (Completion("They met. I condensed it. This summary has 50 words."), ["They met."]),
    ],
)
def test_only_complete_summary_sentences_are_extracted(completion, expected_sentences):
    assert extract_complete_sentences(completion, parse_document(MEETING)) == expected_sentences


def test_paco_with_a_real_model_has_a_lower_deviation_than_its_root():
    targets = {"length": "exactly 24", "speaker": "Finance"}
    settings = {"documents": [MEETING], "backbone": SMALL_BACKBONE, "targets": targets}
    (root,), (searched,) = ctrlkit.run("one-shot", **settings), ctrlkit.run("paco", "budget=11", **settings)
    assert abs(searched.achieved["length"] - 24) < abs(root.achieved["length"] - 24)
    assert searched.met["speaker"] is None
    assert all(sentence["span"] for sentence in searched.sentences)


def test_heuristic_is_the_probability_of_yes_and_uses_no_generation():
    draft = build_draft("The library reopens.", "The library will reopen in June.", length=3)
    backbone = HuggingFace(**SMALL_BACKBONE)
    model, reference_model = (
        backbone.load_model(),
        AutoModelForCausalLM.from_pretrained(SMALL_MODEL, dtype=torch.float32),
    )
    heuristic = Heuristic(backbone, prompt="Is this short? $summary")
    prompt = model.render_prompt(Request((Message("user", "Is this short? The library reopens."),)))
    logits = reference_model(**model.tokenizer(prompt, return_tensors="pt")).logits[0, -1].detach()
    expected = logits[model.tokenizer.convert_tokens_to_ids(["Yes", "No"])].softmax(0)[0]
    assert heuristic([draft]) == [pytest.approx(float(expected), abs=1e-3)]
    assert draft.task.usage.generations == 0


def test_first_completion_with_no_complete_sentence_is_retried():
    def respond(request):
        return "It reopens." if request.temperature else Completion("The town council announced that the", "length")

    result, backbone = run_scripted("one-shot", respond)
    assert result.summary == "It reopens." and len(backbone.requests) == 2
    assert "no whole sentence" in run_scripted("one-shot", respond, "budget=1")[0].error


def test_paper_recipe_uses_the_whole_history_and_no_decoding_aid():
    _, backbone = run_scripted(
        "paco-paper", select_sentence_by_seed, "searcher.c_init=0", capabilities=LOCAL_CAPABILITIES
    )
    assert [len(batch) for batch in backbone.batches] == [1, *[5] * 5]
    assert max(len(request.messages) for request in backbone.requests) > 3
    assert not any(request.nudges or request.opening or request.enough_words for request in backbone.requests)
