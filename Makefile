# Each target does its own set-up. TORCH=default installs PyPI's torch (with CUDA) instead of the CPU build.
PYTHON ?= python3
VENV ?= .venv
TORCH ?= cpu
WORKERS ?= 2
MARKS ?= not slow
BIN := $(VENV)/bin
MODEL := sentence-transformers/all-MiniLM-L6-v2

# Tests of one file share a bus, so a file stays with one worker.
PYTEST = $(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder

.PHONY: help demo test test-all pytest lint bench chaos setup setup-dev nats-server

help:
	@echo "make demo      route sample messages through a throwaway bus"
	@echo "make test      lint, check types and run the tests (ARGS go to pytest; WORKERS=0 runs them in series)"
	@echo "make test-all  the same with the slow tests"
	@echo "make bench     run the benchmarks (ARGS go to python -m benchmarks)"
	@echo "make chaos     kill and pause processes under load, then check that nothing was lost"
	@echo "make setup     only install: $(BIN)/sembus, the model and nats-server"

demo: setup
	$(BIN)/sembus demo

test: setup-dev
	@$(MAKE) --no-print-directory --keep-going --jobs 2 lint pytest

test-all: setup-dev
	@$(MAKE) --no-print-directory test MARKS=

pytest: setup-dev
	$(PYTEST) -m "$(MARKS)" $(ARGS)

lint: setup-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup-dev
	$(BIN)/python -m benchmarks $(ARGS)

chaos: setup-dev
	$(BIN)/python -m tests.chaos --faults 100 --publishes 50000 $(ARGS)
	$(BIN)/python -m tests.chaos --servers 3 --leader-kills 20 --faults 20 --publishes 20000 $(ARGS)

setup: nats-server $(VENV)/.server

setup-dev: setup $(VENV)/.dev

nats-server:
	@sh deploy/install-nats-server.sh

$(BIN)/python:
	@sh deploy/create-venv.sh "$(PYTHON)" "$(VENV)"

$(VENV)/.server: pyproject.toml | $(BIN)/python
	sh deploy/install-torch.sh $(BIN)/python $(TORCH)
	$(BIN)/python -m pip install --quiet --editable ".[server]"
	$(BIN)/python -c "import sentence_transformers as s; s.SentenceTransformer('$(MODEL)')"
	@touch $@

$(VENV)/.dev: $(VENV)/.server
	$(BIN)/python -m pip install --quiet --editable ".[server,dev]"
	$(BIN)/python -m tests.support.model
	@touch $@
