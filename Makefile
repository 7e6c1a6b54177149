PYTHON ?= python3
# What pip is given for PyTorch, before the rest. It may hold options, such as --index-url.
TORCH ?= torch==2.13.0

BIN := .venv/bin
INSTALL ?= $(BIN)/pip install

.PHONY: demo studio test lint bench

demo: .venv/.openai
	$(BIN)/taoctx demo

studio: .venv/.studio
	cd examples/studio && ../../$(BIN)/langgraph dev $(ARGS)

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile $(ARGS)

# ARGS="--data DIR" names the data sets' folder, and --quick runs a small part.
bench: .venv/.dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The pip that comes with Python 3.11 searches for many minutes among Studio's dependencies.
$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install 'pip>=25.1'

# One stamp for each extra. PyTorch goes first, or pip would take the newest in our range.
.venv/.openai .venv/.studio .venv/.dev: .venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install $(TORCH)
	$(INSTALL) -e '.[$*]'
	touch $@
