PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint bench engine

demo: engine $(INSTALLED)
	@$(BIN)/python examples/demo.py $(if $(LIVE),--live)

test: lint engine
	@scripts/test-programs
	$(BIN)/pytest -q -n 3

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: engine $(INSTALLED)
	PATH="$(CURDIR)/$(BIN):$$PATH" benchmarks/run

engine:
	@scripts/dev-engine up

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q dshd
	@touch $@
