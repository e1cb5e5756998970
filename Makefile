PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test validate lint

# An Sp(4) HMC with its profile, in a new folder each time.
run: $(VENV)/.package
	$(BIN)/fieldwright run examples/sp4_hmc.toml --out out/sp4-$$(date +%Y%m%d-%H%M%S)

test: $(VENV)/.test
	$(BIN)/pytest -n auto --maxprocesses 8

# The long physics checks. They print each figure beside its reference.
validate: $(VENV)/.test
	$(BIN)/pytest -n auto --maxprocesses 8 -m validation -rP

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/.package: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.package
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
