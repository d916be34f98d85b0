import random
import re

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctrlkit
from ctrlkit import Attribute, Completion, Reward, Searcher, Veto, words
from ctrlkit.recipes.registry import get_installed_registry
from ctrlkit_plugins.attributes import exclude, extractiveness, include, length, reading_level, speaker, topic
from ctrlkit_plugins.policies.actions import Candidate
from ctrlkit_plugins.rankers.passages import Selector
from support import ARTICLE, LOCAL_CAPABILITIES, MEETING, SMALL_BACKBONE, Scripted, parse_document

SUPPORTED = [
    "Elderbrook will reopen its library in June after a flood.",
    "Volunteers saved most of the town's archive from mould.",
    "The council rejected a plan for a new building.",
    "A mobile library has served the readers of the town.",
]
UNSUPPORTED = "The council accepted a plan for a new building."
# The classifier behind `entailment` has its own tests, and is slow beside a scripted model.
REWARD = {"rewards": ["likelihood", "salience", "readability", "within_targets"]}


def make_backbone(scripted_sentences=SUPPORTED, *, unsupported=(UNSUPPORTED,), dropped_caveats=()):
    """Continue with an unused scripted sentence, and confirm every claim except those in `unsupported`."""

    def complete_request(request):
        prompt = request.messages[-1].content
        if request.choices:
            is_first_choice = (
                any(s in prompt for s in dropped_caveats)
                if "Caveat" in request.choices
                else not any(s in prompt for s in unsupported)
            )
            return Completion(
                request.choices[not is_first_choice], probabilities=(0.9, 0.1) if is_first_choice else (0.1, 0.9)
            )
        remaining = [sentence for sentence in scripted_sentences if sentence not in request.opening] or [""]
        sentence = random.Random(request.seed).choice(remaining) if request.temperature else remaining[0]
        return Completion(
            f"{request.opening} {sentence} Then".strip(), likelihood=0.9 if sentence == scripted_sentences[0] else 0.5
        )

    return Scripted(complete_request, LOCAL_CAPABILITIES)


def run_write(backbone, *overrides, text=ARTICLE, **settings):
    return ctrlkit.run(
        "default", "by_backbone=null", *overrides, documents=[text], backbone=backbone, **{"reward": REWARD} | settings
    )[0]


def get_texts(result):
    return [sentence["text"] for sentence in result.sentences]


def get_prompts(backbone):
    return list({request.messages[0].content: None for request in backbone.requests if not request.choices})


def test_each_sentence_extends_the_assistant_prefix_and_has_evidence():
    backbone = make_backbone()
    result = run_write(backbone, targets={"length": 28})
    assert result.met == {"length": True} and set(get_texts(result)) <= set(SUPPORTED)
    assert " ".join(get_texts(result)[:2]) in {request.opening for request in backbone.requests}
    assert len(get_prompts(backbone)) == 1
    assert "reopen its flooded library in June" in ARTICLE[slice(*result.sentences[0]["span"])]
    assert all(s["span"] in s["spans"] and s["support"] == 0.9 for s in result.sentences)


@pytest.mark.parametrize("searcher", sorted(get_installed_registry().get_components_by_name(Searcher)))
def test_no_searcher_returns_a_vetoed_sentence(searcher):
    backbone = make_backbone([UNSUPPORTED, *SUPPORTED])
    recipe = ctrlkit.load("default", "policy=write", backbone=backbone, reward=REWARD)
    result = ctrlkit.summarize(
        ARTICLE,
        recipe=recipe.changed(searcher=get_installed_registry().find_component(Searcher, searcher)()),
        length=28,
    )
    assert get_texts(result) and all(text in SUPPORTED or text in ARTICLE for text in get_texts(result))


@pytest.mark.parametrize(
    "sentence",
    [
        "The library will reopen in June, said Mayor Zanzibar.",
        "The library will reopen in June with 77 new books.",
        "The library will reopen in June with ninety-one new books.",
        "The library will reopen in June and the",
        'The council said, "we love the library in June."',
        "Penguins swim.",
    ],
    ids=["name", "number", "number in words", "cut off", "quotation", "no evidence"],
)
def test_source_is_quoted_if_every_candidate_is_vetoed(sentence):
    result = run_write(make_backbone([sentence]), targets={"length": 25})
    assert all(text in ARTICLE for text in get_texts(result)) and "quotes the source" in result.notes[0]


def test_dropped_caveat_is_vetoed():
    full, short = "In mice, the drug cured pancreatic cancer.", "The drug cured pancreatic cancer."
    text = f"{full} {ARTICLE}"
    backbone = make_backbone([short], dropped_caveats=[short])
    assert run_write(backbone, text=text, targets={"length": 5}).summary == full
    assert any(request.messages[-1].content.endswith("Left out: In mice, the") for request in backbone.requests)
    assert run_write(make_backbone([short]), text=text, targets={"length": 5}).summary == short


def test_evidence_includes_a_later_reversal():
    lines = [
        "Ann: We will close the Leeds office.",
        *MEETING.splitlines(),
        "Ann: No, we will not close the Leeds office.",
    ]
    decision = "They will close the Leeds office."
    backbone = make_backbone([decision], unsupported=["will not close"])
    assert run_write(backbone, text="\n".join(lines[:-1]), targets={"length": 6}).summary == decision
    result = run_write(backbone, text="\n".join(lines), targets={"length": 6})
    assert result.notes == ["No written sentence was good enough, so the summary quotes the source."]
    assert result.summary == "Engineer: “The larger battery lost only a fifth.”"


def test_unreachable_length_is_reported_and_not_padded():
    backbone = make_backbone(
        [SUPPORTED[0], "After the flood, the library in Elderbrook will reopen.", "The focus remains on this."]
    )
    text = "Elderbrook will reopen its flooded library in June. Hello. Thank you. Good night."
    result = run_write(backbone, text=text, targets={"length": 60})
    assert (len(get_texts(result)), result.met) == (1, {"length": False})
    assert "not padded" in result.notes[0]


@settings(max_examples=25)
@given(st.integers(1, 20))
def test_generations_never_exceed_the_budget(budget):
    backbone = make_backbone()
    result = run_write(backbone, budget=budget, targets={"length": 28})
    assert result.summary
    assert sum(not request.choices for request in backbone.requests) == result.usage["generations"] <= budget


def test_small_budget_is_divided_among_sentences():
    backbone = make_backbone()
    run_write(backbone, budget=2, targets={"length": 38})
    assert [request.opening for request in backbone.requests if not request.choices] == ["", SUPPORTED[0]]


@settings(max_examples=25)
@given(st.integers(9, 60), st.sampled_from(["words", "characters"]))
def test_max_length_holds_under_any_reward(max_count, unit):
    class Longer(Reward):
        normalized = False

        def score(self, draft):
            return len(draft.text)

    backbone = make_backbone()
    length_target = f"at most {max_count * (7 if unit == 'characters' else 1)} {unit}"
    result = run_write(backbone, reward=Longer(), targets={"length": length_target, "exclude": "volunteer"})
    assert (
        0 < len(result.summary) <= 7 * max_count
        if unit == "characters"
        else 0 < len(words(result.summary)) <= max_count
    )
    assert "olunteer" not in result.summary


def test_only_selected_drafts_are_validated():
    backbone = make_backbone()
    run_write(backbone, "searcher.width=1", targets={"length": "1 sentence"})
    assert {
        r.messages[-1].content.split("Claim: ")[1].split("\n")[0] for r in backbone.requests if "Yes" in r.choices
    } == {SUPPORTED[0]}


def test_plugin_reward_can_veto():
    class NoJune(Reward):
        def veto(self, draft):
            return Veto("it names a month") if "June" in draft.text else None

    assert "June" in run_write(make_backbone(), targets={"length": 20}).summary
    for recipe_settings in ({"checks": [NoJune()]}, {"reward": {"rewards": ["within_targets", NoJune()]}}):
        result = run_write(make_backbone(), targets={"length": 20}, **recipe_settings)
        assert [text in SUPPORTED[1:] for text in get_texts(result)] == [True, True]
        assert result.met == {"length": True}
    assert ctrlkit.run("lead", documents=[ARTICLE], checks=[NoJune()])[0].error.endswith("it names a month")


def test_topic_or_speaker_restricts_the_evidence():
    backbone = make_backbone()
    run_write(backbone, text=MEETING, targets={"speaker": "Engineer"})
    assert set(re.findall(r"^(\w+): ", get_prompts(backbone)[0], re.M)) == {"Engineer"}
    backbone = make_backbone()
    run_write(
        backbone, text=build_long_report(1) + MEETING.replace(":", " says,"), targets={"topic": "battery", "length": 30}
    )
    assert (
        "battery" in get_prompts(backbone)[0].partition("</document>")[0] and len(words(get_prompts(backbone)[0])) < 450
    )


def build_long_report(chapter_count):
    rng, vocabulary = random.Random(0), words(ARTICLE)
    return "".join(
        f"Chapter{chapter} says that {' '.join(rng.sample(vocabulary, 17))}.\n"
        for chapter in range(chapter_count)
        for _ in range(250)
    )


def test_bounded_prompts_cover_every_chapter_of_100_000_words():
    backbone = make_backbone(
        [f"Chapter{n} says that {' '.join(f'{word}{n}' for word in 'abcdefghijklmnopq')}." for n in range(20)]
    )
    result = run_write(backbone, text=build_long_report(20), checks=[], targets={"length": 400})
    assert result.met["length"]
    assert [len(words(prompt)) < 2800 for prompt in get_prompts(backbone)] == [True, True]
    assert set(re.findall(r"Chapter(\d+)", " ".join(get_prompts(backbone)))) == set(map(str, range(20)))


def test_supported_language_is_generated_and_unsupported_one_is_quoted():
    german = "Die Bücherei öffnet am 3. Juni wieder ihre Türen. Das Hochwasser hatte zwölftausend Bücher zerstört."
    backbone = make_backbone(["Die Bücherei öffnet am 3. Juni wieder."])
    assert run_write(backbone, text=german, targets={"length": 7}).summary == "Die Bücherei öffnet am 3. Juni wieder."
    assert get_prompts(backbone)[0].endswith("Write in German.")
    polish, backbone = (
        "Biblioteka zostanie ponownie otwarta w czerwcu. Powódź zniszczyła dwanaście tysięcy książek.",
        make_backbone(),
    )
    result = run_write(backbone, text=polish, targets={"length": 6})
    assert result.summary in polish and "quotes the source" in result.notes[0] and not backbone.requests


def run_small_model(text, targets, *plugins):
    recipe_settings = {
        "backbone": SMALL_BACKBONE,
        "reward": REWARD,
        "checks": [],
        "targets": targets,
        "plugins": plugins,
    }
    return ctrlkit.run("default", "policy.candidates=3", "searcher.retries=0", documents=[text], **recipe_settings)[0]


def test_colon_after_a_speaker_name_is_penalized():
    run_write(backbone := make_backbone(), "targets.length=20", text=MEETING)
    guide = next(request.guide for request in backbone.requests if request.guide)
    for name in parse_document(MEETING).speakers:
        colon, verb = guide.biases(f" {name}", [":", " said"])
        assert colon < verb
        assert guide.biases(f" {name} gave a reason", [":", " to"]) == [0, 0]


def test_logit_biases_change_a_real_models_extractiveness_and_grade():
    def measure_achieved(name, target):
        return run_small_model(MEETING, {"length": 30, name: target}).achieved[name]

    assert measure_achieved("extractiveness", 70) < 85 and measure_achieved("extractiveness", "full") > 95
    assert measure_achieved("reading_level", "easy") + 3 < measure_achieved("reading_level", 16)


def test_plugin_attribute_steers_a_real_model():
    class NoArticles(Attribute):
        def measure(self, draft):
            return words(draft.text).count("the")

        def steer(self, draft, pieces):
            return [-50.0 * (piece.casefold() == " the") for piece in pieces]

    assert "the" in words(run_small_model(ARTICLE, {"length": 25}).summary)
    assert run_small_model(ARTICLE, {"length": 25, "no_articles": 0}, NoArticles).achieved["no_articles"] == 0


def test_renamed_attributes_give_the_same_summary():
    targets = {
        length.Length: 25,
        extractiveness.Extractiveness: 80,
        reading_level.ReadingLevel: 8,
        topic.Topic: "budget",
        speaker.Speaker: "Finance",
        include.Include: "reserve",
        exclude.Exclude: "euros",
    }
    subclasses = {attrs.define(type(f"My{cls.__name__}", (cls,), {})): value for cls, value in targets.items()}
    built_in_result = run_small_model(MEETING, {cls.name: value for cls, value in targets.items()})
    subclass_result = run_small_model(MEETING, {cls.name: value for cls, value in subclasses.items()}, *subclasses)
    assert built_in_result.summary == subclass_result.summary != ""


def test_default_recipe_runs_with_a_real_model():
    (result,) = ctrlkit.run("default", documents=[ARTICLE], backbone=SMALL_BACKBONE, targets={"length": "at most 40"})
    assert result.met["length"] and result.usage["generations"] >= 8
    assert all(
        sentence["text"].endswith(".") and sentence["spans"] and sentence["support"] >= 0.5
        for sentence in result.sentences
    )


def test_unsupported_input_backbone_or_check_raises_an_error():
    assert "lack punctuation" in run_write(make_backbone(), text="It " + ", ".join(words(ARTICLE) * 12)).error
    assert (
        "lower policy.evidence_words"
        in run_write(Scripted(lambda _: Completion("", "overflow"), LOCAL_CAPABILITIES)).error
    )
    with pytest.raises(ctrlkit.UsageError, match="use policy=draft"):
        run_write(Scripted(str))
    assert "does not write 'Polish'" in run_write(make_backbone(), targets={"language": "Polish"}).error
    with pytest.raises(ctrlkit.RecipeError, match="'salience' only scores"):
        ctrlkit.load("default", checks=["salience"])


def test_backbone_decides_whether_a_topic_is_covered():
    backbone = Scripted(lambda request: Completion("No", probabilities=(0.01, 0.99)), LOCAL_CAPABILITIES)
    assert "says nothing about 'school funding'" in run_write(backbone, targets={"topic": "school funding"}).error
    assert run_write(make_backbone(), targets={"topic": "school funding"}).summary


def test_short_source_is_quotable_unless_it_is_mostly_fragments():
    complete_sentence = "The meeting was held in the small room upstairs."
    generated = "The warehouse lease was agreed for three years overall."
    notes = f"{complete_sentence}\nWarehouse lease agreed for three years\nRent is 90,000 euros"
    assert run_write(make_backbone([generated]), text=notes, targets={"length": 9}).summary == generated
    backbone = make_backbone(["A meeting took place upstairs, in the small room, as it was held there."])
    assert run_write(backbone, text=complete_sentence, targets={"length": 9}).summary == complete_sentence


def test_recipe_overrides_the_selector_and_the_fallback():
    class Ending(Selector):
        def select(self, task, focus, summary_words, parts, max_words):
            return [[len(task.document.sentences) - 1]]

    backbone = make_backbone(["Penguins swim."])
    run_write(backbone, "policy.selector=ending", plugins=[Ending])
    assert (
        get_prompts(backbone)[0].startswith("<document>\nA mobile library") and "June" not in get_prompts(backbone)[0]
    )
    polish = "Biblioteka zostanie ponownie otwarta w czerwcu. Powódź zniszczyła dwanaście tysięcy książek."
    assert run_write(backbone, "policy.fallback=lead", text=polish).summary == polish


def test_generation_options_reach_the_request():
    overrides = "policy.generation.top_p=0.5", "policy.generation.max_sentence_words=10"
    run_write(backbone := make_backbone(), *overrides, targets={"length": 28})
    assert {(request.top_p, request.max_tokens) for request in backbone.batches[0]} == {(0.5, 30)}


def test_candidate_repr_is_pinned_because_it_determines_seeds():
    assert repr(Candidate(3)) == "Attempt(number=3)"
