import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from ctrlkit_plugins import workers
from support import COMMAND, build_numbered_rows, read_rows, write_rows

PLUGIN = """
import os, pathlib, psutil, ctrlkit, ray
from watch_paths import get_marker

class Watch(ctrlkit.Reward):
    def score(self, draft):
        marker = pathlib.Path(get_marker())
        if draft.task.id == "d9" and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), 9)
        if draft.task.id == "d0":
            ray_processes = psutil.Process().parent().parent().children()
            assert not any("dashboard/dashboard.py" in " ".join(p.cmdline()) for p in ray_processes if p.status() != "zombie")
            assert psutil.Process().parent().cmdline().count("--node_ip_address=127.0.0.1") == 1
            assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
        draft.task.notes.append(str(os.getpid()))
        return 0
"""


def test_results_match_a_local_run_after_a_worker_is_killed(cli, tmp_path, example_plugin_environment):
    write_rows("in.jsonl", build_numbered_rows(60))
    Path("watch.py").write_text(PLUGIN)
    Path("watch_paths.py").write_text(f"def get_marker():\n    return {str(tmp_path / 'killed')!r}")
    command = [*COMMAND, "lead", "-i", "in.jsonl", "targets.hedging=0", "batch_size=2"]
    subprocess.run([*command, "-o", "local.jsonl"], check=True, env=example_plugin_environment)
    for limit in (30, 60):
        ray_arguments = [
            "-o",
            "ray.jsonl",
            "workers=2",
            "--plugin",
            "watch.py",
            "reward=watch",
            "--trace",
            "trace.jsonl",
            f"limit={limit}",
        ]
        subprocess.run([*command, *ray_arguments], check=True, env=example_plugin_environment, timeout=300)

    def read_outcomes(name):
        return sorted((row["id"], row["summary"], row["met"]["hedging"]) for row in read_rows(name))

    assert read_outcomes("ray.jsonl") == read_outcomes("local.jsonl")
    assert sorted(row["id"] for row in read_rows("trace.jsonl")) == sorted(f"d{index}" for index in range(60))
    assert (tmp_path / "killed").exists()
    assert 3 <= len({row["notes"][0] for row in read_rows("ray.jsonl")}) <= 5


BLOCKING_PLUGIN = """
import time, ctrlkit

class Block(ctrlkit.Reward):
    def score(self, draft):
        if draft.task.id == "d1":
            print("printed by a worker", flush=True)
            time.sleep(600)
        return 0
"""


def test_stdout_holds_only_rows_and_a_killed_run_leaves_no_process(cli):
    write_rows("in.jsonl", build_numbered_rows(2))
    Path("block.py").write_text(BLOCKING_PLUGIN)
    arguments = ["-i", "in.jsonl", "--plugin", "block.py", "reward=block", "workers=2", "batch_size=1", "writer=jsonl"]
    with psutil.Popen([*COMMAND, "lead", *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        try:
            assert json.loads(run.stdout.readline())["id"] == "d0"
            assert any("printed by a worker" in line for line in run.stderr)
            descendants = run.children(recursive=True)
        finally:
            run.kill()
        assert run.stdout.read() == ""
    for _ in range(50):
        surviving_processes = [
            p for p in psutil.wait_procs(descendants, timeout=0.2)[1] if p.status() != psutil.STATUS_ZOMBIE
        ]
        if not surviving_processes:
            break
    assert (len(descendants) > 4, surviving_processes) == (True, [])


@pytest.mark.parametrize("options", [[], ["--check"]])
def test_error_names_a_python_version_without_a_ray_build(cli, monkeypatch, options):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr(workers, "FIRST_PYTHON_WITHOUT_RAY", sys.version_info[:2])
    status, stdout, message = cli("lead", "workers=2", *options)
    assert (status, stdout) == (2, "")
    assert f"workers=2 needs Ray, which has no build for Python {sys.version.split()[0]}. Use Python 3.14" in message
