import os
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import patch

from ctrlkit_plugins.models.loading import load_pretrained
from ctrlkit_plugins.models.packing import KERNEL_CACHE_VARIABLES

# Torch sets variables of its own, so it is imported before the snapshot.
IMPORT_SCRIPT = """
import os, torch
before = dict(os.environ)
import ctrlkit, ctrlkit_plugins.builtin, ctrlkit_plugins.models.packing
ctrlkit.load("lead")
print(sorted(before.items() ^ dict(os.environ).items()))
"""


def test_import_changes_no_environment_variable():
    environment = {name: value for name, value in os.environ.items() if name not in KERNEL_CACHE_VARIABLES}
    output = subprocess.check_output([sys.executable, "-c", IMPORT_SCRIPT], env=environment, text=True)
    assert output.strip() == "[]"


def test_kernel_cache_is_limited_before_a_model_loads_unless_the_user_set_it(tmp_path):
    auto_class = SimpleNamespace(from_pretrained=lambda *_, **__: [os.environ[name] for name in KERNEL_CACHE_VARIABLES])
    with patch.dict(os.environ, LRU_CACHE_CAPACITY="7"):
        os.environ.pop("ONEDNN_PRIMITIVE_CACHE_CAPACITY", None)
        assert load_pretrained(auto_class, str(tmp_path)) == ["64", "7"]
