# Each target does its own set-up. TORCH=default installs PyPI's torch (with CUDA) instead of the CPU build.
PYTHON ?= python3
VENV ?= .venv
TORCH ?= cpu
WORKERS ?= 3
MARKS ?= not slow
BIN := $(VENV)/bin
MODEL := sentence-transformers/all-MiniLM-L6-v2

# Compiling takes longer than installing. The largest packages are mostly never imported, so they are
# compiled as they are used. Some packages ship files for another Python, so a failure is no error.
unexport PYTHONDONTWRITEBYTECODE
RARELY_USED := google|mypy|networkx|pip|scipy|selenium|setuptools|sklearn|sympy|torch|transformers
COMPILE = $(BIN)/python -m compileall -qq -j 0 -x '/tests/|site-packages/($(RARELY_USED))/' $(VENV)/lib shared services || true

# Tests of one file share a bus, so a file stays with one worker. They wait half the time, so three fit two cores.
PYTEST = $(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder

.PHONY: help demo test test-all test-lowest test-deploy pytest lint bench chaos docs generated setup setup-dev nats-server

help:
	@echo "make demo         route sample messages through a throwaway bus"
	@echo "make test         lint, check types and run the tests (ARGS go to pytest; WORKERS=0 runs them in series)"
	@echo "make test-all     the same with the slow tests"
	@echo "make test-lowest  the tests with the lowest allowed version of each dependency"
	@echo "make test-deploy  build the image, and run the services as compose.yaml declares them"
	@echo "make bench        time every feature through every interface (ARGS=routing: against the peers)"
	@echo "make chaos        inflict faults under load, then check that nothing was lost"
	@echo "make docs         build the manual in site/, with search; a broken link fails"
	@echo "make generated    write docs/api.md, docs/cli.md, docs/asyncapi.json and SyncBus's types again"
	@echo "make setup        only install: $(BIN)/sembus, the model and nats-server"

demo: setup
	$(BIN)/sembus demo

test: setup-dev
	@$(MAKE) --no-print-directory --keep-going --jobs 2 lint pytest

test-all: setup-dev
	@$(MAKE) --no-print-directory test MARKS=

test-lowest: setup-dev
	sh deploy/test-lowest.sh $(BIN)/python $(ARGS)

test-deploy: setup-dev
	$(BIN)/python -m deploy.trial $(ARGS)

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
	$(BIN)/python -m tests.chaos --faults 22 --links 12 --publishes 3500 $(ARGS)
	$(BIN)/python -m tests.chaos --servers 3 --leader-kills 5 --faults 12 --links 8 --full-disks 1 --poisons 2 --publishes 2000 $(ARGS)

docs: $(VENV)/.docs
	rm -rf .site && mkdir .site
	cp -R README.md CHANGELOG.md CONTRIBUTING.md LICENSE docs examples .site
	$(BIN)/zensical build --clean --strict
	@echo "To read it: $(BIN)/python -m http.server --bind 127.0.0.1 --directory site"

generated: setup-dev
	$(BIN)/python -m tests.docs.generate

setup: nats-server $(VENV)/.server

setup-dev: nats-server $(VENV)/.dev

nats-server: | $(BIN)/python
	@sh deploy/install-nats-server.sh $(BIN)

$(BIN)/python:
	@sh deploy/create-venv.sh "$(PYTHON)" "$(VENV)"

$(VENV)/.torch: | $(BIN)/python
	PIP_COMPILE=0 sh deploy/install-torch.sh $(BIN)/python $(TORCH)
	@touch $@

$(VENV)/.server: pyproject.toml | $(VENV)/.torch
	sh deploy/install-packages.sh $(BIN)/python server
	@$(COMPILE)
	$(BIN)/python -c "import sentence_transformers as s; s.SentenceTransformer('$(MODEL)')"
	@touch $@

$(VENV)/.dev: pyproject.toml | $(VENV)/.torch
	sh deploy/install-packages.sh $(BIN)/python server,dev
	@$(COMPILE)
	$(BIN)/python -m tests.support.model
	@touch $(VENV)/.server $@

$(VENV)/.docs: pyproject.toml | $(BIN)/python
	sh deploy/install-packages.sh $(BIN)/python docs
	@touch $@
