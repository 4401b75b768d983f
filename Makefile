PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: run test test-install pytorch lint bench bench-app registers record

run: $(VENV)/.app
	$(BIN)/gridstride $(ARGS)

test: $(VENV)/.dev
	command -v chromium-headless-shell || command -v chromium || command -v chromium-browser || command -v google-chrome || $(BIN)/playwright install chromium
	$(BIN)/pytest --numprocesses auto --dist worksteal $(ARGS)

test-install: $(VENV)/.dev
	$(MAKE) test ARGS="-m install"

pytorch: $(VENV)/.pytorch

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.app
	$(BIN)/python -m benchmarks.kernel_speed
	$(BIN)/python -m benchmarks.timer_truth
	$(BIN)/python -m benchmarks.process_spread
	$(BIN)/python -m benchmarks.sweep_speed
	$(BIN)/python -m benchmarks.search_quality
	$(BIN)/python -m benchmarks.file_tuning
	$(BIN)/python -m benchmarks.advice
	$(BIN)/python -m benchmarks.python_tuning
	$(BIN)/python -m benchmarks.regridding
	$(BIN)/python -m benchmarks.auditing
	$(BIN)/python -m benchmarks.cpu_speed
	$(BIN)/python -m benchmarks.endurance

bench-app: $(VENV)/.dev
	$(BIN)/python -m benchmarks.pictures
	$(BIN)/python -m benchmarks.estimates docs/estimates.png
	$(BIN)/python -m benchmarks.own_kernel_estimates
	$(BIN)/python -m benchmarks.size_limits
	$(BIN)/python -m benchmarks.large_inputs
	$(BIN)/python -m benchmarks.redraw
	$(BIN)/python -m benchmarks.classroom
	$(BIN)/python -m benchmarks.noisy_machine
	$(BIN)/python -m benchmarks.simulator_counts
	$(BIN)/python -m benchmarks.simulator_speed

CARD ?= h100
record: $(VENV)/.app
	$(BIN)/gridstride record --output $(CARD).json.gz
	mv $(CARD).json.gz explore/runs/recordings/
	$(BIN)/python -m gridstride.explore.runs.library

registers: $(VENV)/.app
	$(BIN)/python -m gridstride.kernels.ops.register_table

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "gridstride needs Python 3.11 or newer: make PYTHON=python3.12 run")'
	$(PYTHON) -m venv $(VENV)

# Byte-compiling every package would double the wait; Python compiles what it imports.
$(VENV)/.app: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable .
	touch $@

# uv, because it takes seconds where pip takes a minute. It brings the app's packages too.
$(VENV)/.dev: requirements-dev.txt requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	UV_SYSTEM_CERTS=1 $(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[dev]'
	touch $(VENV)/.app $@

# pip, because uv ignores pip's configuration, which is where a machine names its CPU build.
$(VENV)/.pytorch: requirements-pytorch.txt | $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --no-compile --requirement requirements-pytorch.txt
	touch $@
