"""The service's page, in Chromium against the running service."""

import io
import json
import wave
from contextlib import ExitStack

import docx
import pytest
from playwright.sync_api import expect

import ctrlkit
from browser import launch_chromium
from ctrlkit import Policy, Recipe, Sentence
from ctrlkit_plugins.searchers.follow import Follow
from service_runner import GatedPolicy, run_service, wait_until
from support import ARTICLE, MEETING, ROOT, Scripted

expect.set_options(timeout=30_000)
REPORT = "The pump failed on Monday. A new seal was ordered. It arrives on Friday. Nobody was hurt."
CAPTIONS = """WEBVTT

00:00:01.000 --> 00:00:02.000
<v SPEAKER_00>The pump failed on Monday.

00:00:05.000 --> 00:00:05.400
<v SPEAKER_01>I ordered a new seal for it.
"""


class CiteEnds(Policy):
    """Writes one list item that cites the last sentence of the source, and also the first."""

    def start(self, tasks):
        return [ctrlkit.Draft(task, (self._build_item(task.document.sentences),)) for task in tasks]

    def _build_item(self, sentences):
        spans = (sentences[0].span, sentences[-1].span)
        return Sentence("Both ends.", spans[-1], spans=spans, support=0.9, is_item=True, section="Findings")

    def actions(self, drafts):
        return [{} for _ in drafts]

    def apply(self, moves):
        return []


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    """A blank page. The test fails on a script error, a CSP violation or a request to a second origin."""
    with browser.new_context(permissions=["clipboard-read"], viewport={"width": 1280, "height": 720}) as context:
        page, problems, origins = context.new_page(), [], set()
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda message: "Security Policy" in message.text and problems.append(message.text))
        page.on("request", lambda request: origins.add(request.url.split("/")[2]))
        yield page
    assert (problems, len(origins)) == ([], 1)


@pytest.fixture
def serve(page):
    """Return a function that serves a recipe, `lead` by default, opens its page, and returns its URL."""
    with ExitStack() as stack:

        def start_service(recipe=None, **options):
            page.goto(url := stack.enter_context(run_service(recipe or ctrlkit.load("lead"), **options)))
            return url

        yield start_service


def paste_text(page, text):
    page.get_by_label("Or paste text").fill(text)
    page.get_by_role("button", name="Continue").click()


def upload_file(page, name, content, media_type="text/plain", selector="#file-input"):
    data = content if isinstance(content, bytes) else content.encode()
    page.set_input_files(selector, {"name": name, "mimeType": media_type, "buffer": data})


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def summarize(page):
    """Press Summarize, and return the locator of the sentences once they are shown."""
    click_button(page, "Summarize")
    expect(page.locator("#result")).to_be_visible()
    return page.locator(".sentence")


def download_file(page, label):
    click_button(page, "Download")
    with page.expect_download() as event:
        page.locator("#export-menu").get_by_role("button", name=label).click()
    return event.value.suggested_filename, event.value.path().read_bytes()


def test_dropped_file_is_summarized_with_named_speakers_and_target_outcomes(page, serve):
    serve(ctrlkit.load("fast"))
    script = "text => { const t = new DataTransfer(); t.items.add(new File([text], 'call.txt')); return t }"
    page.dispatch_event("body", "drop", {"dataTransfer": page.evaluate_handle(script, MEETING)})
    expect(page.locator("#common-fields .field:visible > :first-child")).to_have_text(
        ["Format", "Length", "Topic", "Speaker"]
    )
    page.get_by_text("Speaker names").click()
    page.get_by_role("textbox", name="Finance").fill("Ann Lee")
    page.get_by_role("checkbox", name="Ann Lee").check()
    page.get_by_role("combobox", name="Format").select_option("bullets")
    page.get_by_label("Length").fill("at most 30")
    page.get_by_text("More options").click()
    page.get_by_label("Extractiveness").fill("at most 10")
    sentences = summarize(page)
    expect(page.locator("#outcomes .met strong")).to_have_text(["Format", "Length"], use_inner_text=True)
    expect(page.locator("#outcomes .missed strong")).to_have_text(["Extractiveness"])
    expect(page.locator("#summary li").first).to_contain_text("Ann Lee")
    sentences.first.click()
    assert page.locator("mark.current").inner_text() in sentences.first.inner_text()
    expect(page.locator("div:has(> p mark.current) > .byline")).to_have_text("Ann Lee")


def test_evidence_offsets_are_code_points_and_markup_stays_text(page, serve):
    serve()
    expected = [
        "Prices 😀😀 rose in 𠮷田 by <b>ten</b> percent.",
        'The tag <img src=x onerror="document.title=1"> was 🎉 seen.',
        "Then </p><script>document.title=2</script> came.",
    ]
    upload_file(page, "<i>.jsonl", json.dumps({"document": " ".join(expected)}))
    sentences = summarize(page)
    expect(sentences).to_have_text(expected)
    for index, text in enumerate(expected):
        sentences.nth(index).click()
        assert page.locator("mark.current").text_content() == text
    page.locator("mark").first.click()
    expect(sentences.first).to_have_attribute("aria-pressed", "true")
    assert (page.locator("main :is(img, script, b), h1 i").count(), page.title()) == (0, "<i>.jsonl · ctrlkit")


def test_keyboard_edits_are_measured_undone_copied_and_downloaded(page, serve):
    serve()
    paste_text(page, REPORT)
    page.get_by_label("Length").fill("exactly 14")
    page.keyboard.press("Enter")
    sentences, original = page.locator(".sentence"), ctrlkit.sentences(REPORT)[:3]
    expect(page.locator("#outcomes .outcome")).to_have_text("met: 14")
    for key in ("Tab", "Tab", "Tab", "ArrowDown", "Delete", "e", "Control+a"):
        page.keyboard.press(key)
    page.keyboard.type("It is <b>late</b>.\n")
    edited = [original[0], "It is <b>late</b>."]
    expect(sentences).to_have_text(edited)
    expect(sentences.last).to_be_focused()
    expect(page.locator("#sentence-details")).to_have_text("Edited, not checked")
    expect(page.locator("#outcomes .outcome")).to_have_text("missed: 8")
    for key in ("Control+z", "Control+z"):
        page.keyboard.press(key)
    expect(sentences).to_have_text(original)
    expect(page.locator("#outcomes .outcome")).to_have_text("met: 14")
    for key in ("Control+Shift+z", "Control+y"):
        page.keyboard.press(key)
    click_button(page, "Copy")
    assert page.evaluate("navigator.clipboard.readText()") == " ".join(edited)
    name, data = download_file(page, "Word")
    assert name.endswith("-summary.docx")
    assert docx.Document(io.BytesIO(data)).paragraphs[1].text == f"{edited[0]}[1] {edited[1]}[2, edited]"


def test_edits_survive_a_new_summary_and_a_declined_discard(page, serve):
    serve()
    paste_text(page, REPORT)
    sentences = summarize(page)
    sentences.first.click()
    click_button(page, "Edit")
    page.get_by_role("textbox", name="Sentence").fill("Not saved yet.")
    expect(summarize(page).first).to_have_text("The pump failed on Monday.")
    click_button(page, "New document")  # The edit is only in the history, and is still worth a confirmation.
    click_button(page, "Undo")
    expect(sentences.first).to_have_text("Not saved yet.")
    click_button(page, "New document")  # Playwright dismisses the confirmation.
    expect(sentences.first).to_be_visible()
    page.once("dialog", lambda dialog: dialog.accept())
    click_button(page, "New document")
    expect(page.get_by_label("Or paste text")).to_be_visible()


def test_plugin_attribute_gets_a_field_and_an_outcome(page, serve):
    serve(ctrlkit.load("lead", plugins=[ROOT / "examples/ctrlkit-hedging/ctrlkit_hedging.py"]))
    paste_text(page, REPORT)
    page.get_by_text("More options").click()
    (field := page.get_by_label("Hedging")).fill("plenty")
    click_button(page, "Summarize")
    expect(field).to_have_attribute("aria-invalid", "true")
    expect(field).to_be_focused()
    expect(page.locator("#target-hedging-error")).to_contain_text("plenty")
    field.fill("0")
    summarize(page)
    expect(page.locator("#outcomes .met")).to_have_text("Hedging 0 met: 0")


def test_progress_is_streamed_a_full_queue_is_retried_and_cancel_frees_it(page, serve):
    url = serve(Recipe(policy=(policy := GatedPolicy()), searcher=Follow(), batch_size=1), max_requests=1)
    paste_text(page, REPORT)
    click_button(page, "Summarize")
    policy.gate.release(2)
    expect(page.locator("#preview")).to_have_text("Step 0. Step 1.")
    expect(page.get_by_role("progressbar")).to_be_visible()
    other_page = page.context.new_page()
    other_page.clock.install()
    other_page.goto(url)
    paste_text(other_page, ARTICLE)
    expect(other_page.locator("#intake-status")).to_contain_text("The service is busy. Retrying in 5 s")
    click_button(page, "Cancel")
    expect(page.get_by_text("No summary yet")).to_be_visible()
    wait_until(lambda: page.request.get(f"{url}/v1/health").json()["running"] == 0)
    other_page.clock.fast_forward(5000)
    expect(other_page.locator("#source")).to_contain_text("Elderbrook")
    policy.gate.release(3)
    expect(summarize(page)).to_have_text(["Step 0.", "Step 1.", "Step 2."])


def test_unlisted_language_is_typed_and_right_to_left_text_is_laid_out(page, serve):
    serve(ctrlkit.load("lead", backbone=Scripted(lambda request: "")))
    paste_text(page, text := "Acme أعلنت عن أرباح قياسية في العام الماضي.")
    page.get_by_role("combobox", name="Language").select_option(label="Other…")
    page.get_by_label("Other language").fill("Arabic")
    expect(summarize(page)).to_have_text([text])
    expect(page.locator("#outcomes .met")).to_contain_text("Language Arabic")
    expect(page.locator("#summary p[dir=rtl], #source p[dir=rtl]")).to_have_count(2)


def test_unavailable_target_is_hidden_unless_the_row_sets_it(page, serve):
    serve()
    upload_file(page, "row.jsonl", json.dumps({"document": REPORT, "targets": {"instructions": "Be brief."}}))
    expect(page.get_by_label("Instructions")).to_be_visible()
    expect(page.locator("#target-language")).to_be_hidden()
    click_button(page, "Summarize")
    expect(page.locator("#target-instructions-error")).to_contain_text("needs a language model")


def test_token_is_requested_or_taken_from_the_fragment(page, serve):
    url = serve(token=(token := "0123456789abcdef+/0123456789abcdef"))
    page.get_by_role("dialog").get_by_role("textbox").fill("wrong")
    click_button(page, "Connect")
    expect(page.get_by_text("rejected the last token")).to_be_visible()
    page.get_by_role("dialog").get_by_role("textbox").fill(token)
    click_button(page, "Connect")
    expect(page.locator("#file-hint")).to_contain_text("up to 200 MB")
    other_page = page.context.new_page()
    other_page.goto(f"{url}/#token={token}")
    expect(other_page.locator("#file-hint")).to_contain_text("up to 200 MB")
    assert other_page.url == f"{url}/"


def test_bad_input_and_lost_connection_show_errors_and_recover(page, serve):
    serve(max_upload_megabytes=0.01)
    upload_file(page, "large.txt", "word " * 4000)
    expect(page.get_by_role("alert")).to_contain_text("The file has 0.02 MB, and the limit is 0.01 MB.")
    upload_file(page, "empty.txt", "")
    expect(page.get_by_role("alert")).to_contain_text("empty")
    upload_file(
        page,
        "rows.jsonl",
        "\n".join(json.dumps({"id": i, "document": d}) for i, d in [("a", "It rained."), ("b", REPORT)]),
    )
    page.get_by_role("combobox", name="Document").select_option("b")
    page.context.set_offline(True)
    click_button(page, "Summarize")
    expect(page.get_by_role("alert")).to_contain_text("The service cannot be reached")
    page.context.set_offline(False)
    click_button(page, "Try again")
    expect(page.locator(".sentence")).to_have_text(ctrlkit.sentences(REPORT)[:3])


def test_selected_sentence_plays_its_interval_of_the_recording(page, serve):
    serve()
    with wave.open(recording := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(2 * 8000 * 60))
    upload_file(page, "call.vtt", CAPTIONS)
    sentences = summarize(page)
    upload_file(page, "call.wav", recording.getvalue(), "audio/wav", "#recording-input")
    expect(page.locator("audio")).to_be_visible()
    sentences.last.click()
    expect(page.locator("#sentence-details")).to_contain_text("00:05")
    start, end = wait_for_playback(page)
    assert (start, 5.4 <= end < 30) == (5, True)


def test_uploaded_recording_is_transcribed_and_played(page, serve):
    serve(ctrlkit.load("lead", "reader=audio", "reader.model=openai/whisper-tiny"))
    upload_file(page, "call.opus", (ROOT / "tests/recordings/decision.opus").read_bytes(), "application/octet-stream")
    expect(page.locator("audio")).to_be_visible(timeout=300_000)
    summarize(page).click()
    expect(page.locator("mark.current")).to_contain_text("Friday morning")
    start, end = wait_for_playback(page)
    assert start < 1 < 2 < end


def wait_for_playback(page):
    """Wait until the player has played and paused, and return the start and end of what it played, in seconds."""
    return page.locator("audio").evaluate(
        """async (audio) => {
            if (!audio.paused) await new Promise((resolve) => audio.addEventListener("pause", resolve));
            return [audio.played.start(0), audio.played.end(0)];
        }"""
    )


@pytest.mark.parametrize(("width", "separator", "repeat_count"), [(1280, "\n\n", 2000), (360, " ", 200)])
def test_evidence_scrolls_into_view_in_a_long_source(page, serve, width, separator, repeat_count):
    serve(ctrlkit.load("lead", policy=CiteEnds()))
    page.set_viewport_size({"width": width, "height": 720})
    text = separator.join(["It began at dawn.", *[REPORT] * repeat_count, "It ended at dusk."])
    upload_file(page, "log.txt", text)
    (sentence := summarize(page)).click()
    expect(page.locator("#summary h3")).to_have_text("Findings")
    expect(mark := page.locator("mark.current")).to_have_text("It ended at dusk.")
    for element in (mark, sentence, page.get_by_role("button", name="Edit")):
        expect(element).to_be_in_viewport()
    click_button(page, "Next evidence")
    expect(mark).to_have_text("It began at dawn.")
    expect(mark).to_be_in_viewport()
    assert "".join(page.locator("#source").text_content().split()) == "".join(text.split())
    assert page.evaluate("document.documentElement.scrollWidth") == width
