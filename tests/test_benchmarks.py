"""Runs each script in benchmarks/ at its smallest size. No test asserts on a time."""

import importlib
import os
import platform
import re
import runpy
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
from PIL import Image
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

import ctrlkit
from ctrlkit.runs.cli import main as run_command
from support import ARTICLE, ROOT, SAMPLES, SMALL_MODEL, Scripted, read_rows, write_rows

BENCHMARKS = ROOT / "benchmarks"
SCRIPT_NAMES = sorted(path.stem for path in BENCHMARKS.glob("*.py"))
PAIRS = SAMPLES / "pairs.jsonl"
NUMBER = r"\d+(?:\.\d+)?"
TINY_SHAPE = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}


@pytest.fixture(autouse=True)
def _isolate_scripts(tmp_path, monkeypatch):
    """Undo the scripts' changes to the environment, `sys.path` and `sys.modules`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(BENCHMARKS)
    with mock.patch.dict(os.environ):
        yield
    for name in SCRIPT_NAMES:
        sys.modules.pop(name, None)


@pytest.fixture
def run_script(capfd, monkeypatch):
    """Run a script as `__main__` in this process, and return its standard output."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [f"{name}.py", *map(str, arguments)])
        runpy.run_path(str(BENCHMARKS / f"{name}.py"), run_name="__main__")
        return capfd.readouterr().out

    return run


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    """The directory of a two-layer chat model with random weights."""
    directory, tokenizer = tmp_path_factory.mktemp("tiny-model"), AutoTokenizer.from_pretrained(SMALL_MODEL)
    torch.manual_seed(0)
    config = LlamaConfig(**TINY_SHAPE, vocab_size=len(tokenizer), max_position_embeddings=8192)
    AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


@pytest.fixture
def request_path():
    row = {
        "document": "The library will reopen in June. Repairs cost two million pounds.",
        "reference": "The library reopens in June.",
        "targets": {"length": 6, "topic": "library"},
    }
    return write_rows("requests.jsonl", [row])


def assert_lines_match(output, *patterns):
    """Assert that `output` has one line for each pattern, in order. `#` in a pattern matches a number."""
    assert re.fullmatch("".join(f"{pattern.replace('#', NUMBER)}\n" for pattern in patterns), output), output


@pytest.mark.parametrize("name", SCRIPT_NAMES)
def test_every_script_has_a_smoke_test(name):
    assert any(test_name.startswith(f"test_{name}_") for test_name in globals())


def test_timing_disables_the_generation_cache_and_reports_exit_status():
    expected_weights_directory = Path(os.environ["CTRLKIT_CACHE"], "weights")
    timing = importlib.import_module("timing")
    assert (os.environ["CTRLKIT_CACHE"], Path(os.environ["CTRLKIT_WEIGHTS"])) == ("off", expected_weights_directory)
    assert timing.time_call(lambda: "value")[1] == "value"
    _, peak_gigabytes, exit_status = timing.time_command("no-such-recipe")
    assert exit_status == 2
    assert 0 < peak_gigabytes < timing.get_peak_gigabytes()


def test_alco_plot_draws_three_panels(run_script):
    for rho in (1, 2):
        ctrlkit.run("lead", f"policy.k={rho}", "metrics=[rouge, lengths]", input=PAIRS, output=f"rho-{rho}.jsonl")
    run_script("alco_plot", ".", "rho.png")
    with Image.open("rho.png") as image:
        line_colors = [image.crop((left, 0, left + 270, 252)).convert("RGB").getcolors(10**6) for left in (0, 270, 540)]
    assert all((31, 119, 180) in {color for _, color in colors} for colors in line_colors)


def test_alco_speed_compares_both_modes_with_the_baseline(capfd, monkeypatch, request_path):
    script = importlib.import_module("alco_speed")
    monkeypatch.setattr(script, "BASELINE_MODEL", "google/flan-t5-small")
    monkeypatch.setattr(script, "BASELINE_ARTICLE_COUNT", 1)
    script.main(request_path, "policy.rerank_beams=1")
    assert_lines_match(
        capfd.readouterr().out,
        "peak memory: # GB",
        "google/flan-t5-small: # s per article",
        *(f"{mode}: # s per article, # times as fast" for mode in ("extract only", "with the abstractor")),
    )


def test_decoding_compares_token_rates(run_script):
    sides = "ctrlkit", "generate", "generate_batch"
    output = run_script("decoding", *"--random tiny --rows 2 --prompt 300 --tokens 3 --sides".split(), *sides)
    assert_lines_match(
        output,
        r"ctrlkit, torch\.\w+: # new tokens/s",
        *(rf"{side}, torch\.\w+: # new tokens/s; ctrlkit is # times as fast" for side in sides[1:]),
    )


def test_gpu_decoding_times_both_workloads(run_script):
    output = run_script("gpu_decoding", *"--shape tiny --tokens 2 --documents 2 --sides ctrlkit generate".split())
    workloads = "8 candidates for one document", "2 documents"
    assert_lines_match(
        output, ".+", *(f"{side}, {name}: # s, # GB" for side in ("ctrlkit", "generate") for name in workloads)
    )


def test_default_speed_compares_one_job_with_single_requests(run_script, tiny_model, request_path):
    assert_lines_match(
        run_script("default_speed", "gguf", "--batch", request_path, "--model", tiny_model),
        "# s alone, # s in one job, ratio #",
        "peak memory of the job: # GB",
    )


def test_default_speed_compares_token_rates_with_llama_cpp(run_script, tiny_model):
    pytest.importorskip("llama_cpp")
    output = run_script("default_speed", "gguf", "--tokens", "--model", tiny_model)
    assert_lines_match(
        output, "ctrlkit: prefill # tokens/s, decoding #", *["llama.cpp .+: prefill # tokens/s, decoding #"] * 4
    )


def test_llama_peer_decodes_an_exported_model(tiny_model):
    pytest.importorskip("llama_cpp")
    script = importlib.import_module("llama_peer")
    script.export_gguf(AutoModelForCausalLM.from_pretrained(tiny_model), Path("whole.gguf"))
    script.quantize_gguf(Path("whole.gguf"), path := Path("Q8_0.gguf"), "Q8_0")
    assert path.stat().st_size < Path("whole.gguf").stat().st_size
    assert isinstance(script.Peer(path, flash=False).time_decoding([100, 101, 102], rows=2, tokens=2), script.Timing)


def test_large_jobs_measures_scaling_and_server_utilization(run_script):
    assert_lines_match(
        run_script("large_jobs", "scale", "server", "--documents", 3),
        "3 documents: # s, # MB",
        "30 documents: # s, # MB",
        "# requests, 0 documents failed",
        "slots in use until the last document starts: #%",
        "slots in use in all: #%",
    )


def test_paco_plot_reads_from_traces_the_error_of_a_run_with_a_smaller_budget(run_script):
    backbone = Scripted(lambda request: " ".join(ctrlkit.sentences(ARTICLE)[request.seed % 13 :][:2]))
    settings = {"input": SAMPLES / "article.txt", "targets": {"length": 70}, "backbone": backbone}
    ctrlkit.compare(ctrlkit.load("paco-budget", budget=16, output="runs", trace="runs", **settings))
    output = run_script("paco_plot", "runs", "budget.png").partition("budget 8\n")[2].partition("budget 16")[0]
    for label in ("paco", "greedy", "beam", "joint-iterative"):
        (result,) = ctrlkit.run(label, "budget=8", "searcher.stop_early=false", **settings)
        assert f"  {label} {abs(result.achieved['length'] - 70):.1f} (" in output
    with Image.open("budget.png") as image:
        assert image.size == (900, 340)


def test_paco_speed_finds_identical_summaries_in_float32(run_script, request_path):
    overrides = f"backbone.model={SMALL_MODEL}", "backbone.dtype=float32", "budget=1"
    assert_lines_match(
        run_script("paco_speed", request_path, *overrides),
        *(rf"{label}: # s, generations \[1\], peak.* # GB" for label in ("shared prefix", "plain generate")),
        "# times as fast; 1 summaries are (identical|the same)",
    )


def test_ranker_validation_reports_held_out_points(run_script):
    documents = [{"id": row["id"], "document": row["document"]} for row in read_rows(PAIRS)]
    # Each point spans its whole document, so any quotation covers it.
    labels = [
        {"id": id_, "origin": f"owner/{id_}", "points": [{"text": "Point.", "spans": [[0, len(text)]]}]}
        for id_, text in map(dict.values, documents)
    ]
    paths = write_rows("labels.jsonl", labels), write_rows("documents.jsonl", documents)
    assert re.search(rf"all +{len(documents)} +100% +0%", run_script("ranker_validation", *paths))


def test_rewards_speed_matches_the_reference_libraries(run_script, request_path):
    output = run_script("rewards_speed", request_path, "policy=lead", "searcher=follow", "backbone=null")
    comparison, difference = "# s against # s, # times as fast", "  2 of 2 values .+"
    assert_lines_match(output, f"ROUGE-L: {comparison}", difference, f"topic and speaker: {comparison}", difference)
    rouge_difference, bertscore_difference = map(float, re.findall(r"\S+e[+-]\d+", output))
    assert rouge_difference < 1e-9 and bertscore_difference < 1e-5


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="the kernels need an x86 processor")
def test_quantizing_reports_a_small_divergence(run_script, tiny_model):
    output = run_script("quantizing", SAMPLES / "article.txt", "--model", tiny_model)
    assert_lines_match(
        output, *(f"{label}: KL -?# over # tokens; #% of top tokens agree" for label in ("this processor", "AVX2"))
    )
    assert max(map(float, re.findall(r"KL (\S+)", output))) < 0.01


def test_service_reports_overhead_for_each_transport(run_script):
    transports = "JSON", "events", "upload"
    assert_lines_match(
        run_script("service", "overhead", "--requests", 2),
        *(f"{count} words, {name}: median -?# ms, p95 -?# ms" for count in ("247", "9,880") for name in transports),
    )


def test_service_prefills_fewer_tokens_for_a_repeated_document(run_script, tiny_model):
    output = run_script("service", "prefill", "--model", tiny_model)
    first_article, second_article, first_meeting, second_meeting = map(
        int, re.findall(r"(\d+) tokens at first", output)
    )
    assert second_article < first_article and second_meeting < first_meeting


def test_speech_reports_the_word_error_rate(run_script):
    shutil.copy(ROOT / "tests/recordings/decision.opus", "en-decision.opus")
    # One of these 9 words differs from the recording.
    Path("en-decision.txt").write_text("We decided to move the meeting to Monday morning.")
    Path("en-clean.wav").touch()  # It has no transcript, and only prevents the synthesis, which needs Piper.
    assert_lines_match(
        run_script("speech", ".", "openai/whisper-tiny:float32"),
        "openai/whisper-tiny:float32 en-decision.opus WER 11.1% of 9 words, # s for # s of audio",
    )


def test_wide_measures_every_reader_and_writer_without_errors(capfd, monkeypatch):
    script = importlib.import_module("wide")
    # Each cell would start an interpreter. test_timing_... covers that launcher.
    monkeypatch.setattr(script, "time_command", lambda *arguments: (0, 0, run_command(list(map(str, arguments)))))
    script.main(str(PAIRS), "readers", "writers", "lead")
    table = capfd.readouterr().out
    expected_labels = [f"read {suffix}" for suffix in (*script.TABLE_WRITERS, *script.DOCUMENT_WRITERS)]
    expected_labels += ["write csv", "write md", "write html", "lead, 1000"]
    assert re.findall(r"^\| ([^|]+) \| \d", table, re.M) == expected_labels
    assert "with errors" not in table
