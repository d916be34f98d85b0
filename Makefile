PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALLED := .venv/installed
LOCAL_UV := .uv/bin/uv
UV := $(if $(shell command -v uv),uv,$(LOCAL_UV))

.PHONY: run test format lock

run: $(INSTALLED)
	$(BIN)/ctrl-run default

test: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# Pins every dependency at its latest release. Unlike uv.lock, this format holds no download address.
lock: | $(filter $(LOCAL_UV),$(UV))
	$(UV) pip compile --quiet --universal --upgrade --all-extras --no-header --no-annotate pyproject.toml -o constraints.txt

# uv finds the interpreter that .python-version names, or downloads it. --seed adds pip, for installing plugins.
$(INSTALLED): pyproject.toml constraints.txt .python-version | $(filter $(LOCAL_UV),$(UV))
	$(BIN)/python --version 2>&1 | grep -qF "Python $$(cat .python-version)." || $(UV) venv --quiet --clear --seed .venv
	$(UV) pip install --quiet --python .venv --constraint constraints.txt --editable '.[all,dev]'
	touch $@

$(LOCAL_UV):
	$(PYTHON) -m pip install --quiet --target .uv uv
