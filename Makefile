PYTHON ?= python3
TEST_WORKERS ?= 2
BIN := .venv/bin
INSTALLED := .venv/.installed
PIP_INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.txt

.PHONY: help install install-spark demo test lint bench pins schema

help:
	@echo "make install  create .venv from the pins in requirements.txt"
	@echo "make install-spark  add PySpark (400 MB), without which its tests are skipped"
	@echo "make demo     ship a sample log through a chunker to a file"
	@echo "make test     run the tests (ARGS goes to pytest)"
	@echo "make lint     check style, types and the order of imports"
	@echo "make bench    compare with the other shippers on PATH (ARGS goes to the runner)"
	@echo "make schema   rewrite etc/tailrace.schema.json from the configuration types"
	@echo "make pins     rewrite requirements.txt from pyproject.toml (ARGS=--upgrade moves every pin)"

install: $(INSTALLED)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("Tailrace needs Python 3.11 or later: try make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

$(INSTALLED): requirements.txt pyproject.toml | $(BIN)/pip
	$(PIP_INSTALL) --editable '.[dev]'
	@touch $@

install-spark: $(INSTALLED)
	$(PIP_INSTALL) --editable '.[spark]'

# The old output holds the watermarks, with which a second run would rightly ship nothing.
demo: $(INSTALLED)
	@rm -rf demo-output && mkdir demo-output
	$(BIN)/tailrace run -c etc/demo/tailrace.yaml --once
	@echo
	@echo "etc/demo/access.log became demo-output/events.jsonl:"
	@cat demo-output/events.jsonl

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses $(TEST_WORKERS) --dist loadgroup $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m bench $(ARGS)

schema: $(INSTALLED)
	$(BIN)/python -m agent.config.json_schema > etc/tailrace.schema.json

# uv resolves for every platform and every Python from 3.11 at once, which pip cannot.
pins:
	@tools=$$(mktemp -d) && trap 'rm -rf "$$tools"' EXIT && \
	$(PYTHON) -m venv "$$tools" && \
	"$$tools/bin/pip" install --quiet --disable-pip-version-check uv && \
	"$$tools/bin/uv" pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make pins' --output-file requirements.txt $(ARGS)
