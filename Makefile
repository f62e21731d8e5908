# PYTHON only installs uv, so any Python 3 will do. The environment gets PYTHON_VERSION.
PYTHON ?= python3
PYTHON_VERSION := $(shell cat .python-version)
OLDEST_PYTHON_VERSION := 3.11
VENV := .venv
LOCK := requirements.txt
OLDEST_LOCK := requirements-oldest.txt
INSTALL_OPTIONS := --compile-bytecode

BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
TOOLS := $(CURDIR)/.tools
UV := .tools/bin/uv
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder
COMPILE := $(UV) pip compile --quiet --upgrade --universal --python $(BIN)/python \
	--python-version $(OLDEST_PYTHON_VERSION) --no-header --no-annotate pyproject.toml

# These would take `make test-fast` over 90 seconds.
NOT_FAST := $(addprefix --ignore tests/,ads analyses cli contract export ga4 own_dags publish redshift reports ui \
	upgrade verification warehouse test_dags.py test_docs.py funnel/test_alerts.py funnel/test_campaigns.py)

# Without bytecode, Airflow takes twice as long to import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo demo-once demo-reset test test-fast test-oldest test-slow test-live coverage soak lint format hooks bench \
	docs install lock

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-13s%s\n", $$1, $$2 }' Makefile

demo: install ## Run Airflow, Postgres and an inbox on sample data, until Ctrl-C; ARGS=--fail-ga4 shows a failure
	@exec $(BIN)/python -m sandbox.demo $(ARGS)

demo-once: install ## The same, but stop after one run and exit with its result
	@exec $(BIN)/python -m sandbox.demo --once $(ARGS)

demo-reset: install ## Delete the demo's data
	@exec $(BIN)/python -m sandbox.demo --reset

test: install ## Run the tests; ARGS goes to pytest, here and below
	$(PYTEST) $(ARGS)

test-fast: install ## Run the core tests, which need no Airflow process, browser or emulator
	$(PYTEST) -m 'not slow and not heavy' $(NOT_FAST) $(ARGS)

test-oldest: ## Run all but the heavy and slow tests on the oldest supported Python, Airflow and libraries
	$(MAKE) test-fast VENV=.venv-oldest PYTHON_VERSION=$(OLDEST_PYTHON_VERSION) LOCK=$(OLDEST_LOCK) \
		INSTALL_OPTIONS= NOT_FAST=

test-slow: install ## Run the tests that take minutes, such as fresh installs
	$(BIN)/python -m pytest -m slow $(ARGS)

test-live: install ## Run the GA4 contract tests on a real property: PROPERTY_ID=123456789 KEY_FILE=key.json
	$(if $(and $(PROPERTY_ID),$(KEY_FILE)),,$(error Usage: make test-live PROPERTY_ID=123456789 KEY_FILE=key.json))
	WEBFUNNEL_LIVE_PROPERTY_ID='$(PROPERTY_ID)' WEBFUNNEL_LIVE_KEY_FILE='$(KEY_FILE)' \
		WEBFUNNEL_LIVE_ENDPOINT='$(ENDPOINT)' $(BIN)/python -m pytest tests/contract $(ARGS)

coverage: install ## Run the tests and report their coverage, also in htmlcov/
	$(PYTEST) --cov --cov-report=term --cov-report=html $(ARGS)

soak: install ## Run every DAG through a month of faults; ARGS goes to it
	$(BIN)/python -m tests.soak $(ARGS)

lint: install ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install ## Apply ruff's safe fixes and format the code
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

docs: install ## Regenerate docs/commands.md and the JSON Schema of the settings
	$(BIN)/python docs/generate.py
	$(BIN)/webfunnel schema > include/webfunnel.schema.json

hooks: install ## Install the pre-commit hooks in this clone
	$(BIN)/pre-commit install

bench: install ## Run the benchmarks; ARGS goes to them
	$(BIN)/python -m benchmarks $(ARGS)

install: $(INSTALLED) ## Build .venv

# The development tools have no lower bounds, so the oldest lock is resolved in two passes.
lock: | $(VENV)/pyvenv.cfg $(UV) ## Lock the latest releases, and the oldest supported ones
	$(COMPILE) --extra dev -o $(LOCK)
	$(COMPILE) $(addprefix --extra ,ads analyses publish redshift slack) --resolution lowest-direct -o .tools/lower-bounds.txt
	$(COMPILE) --extra dev --constraints .tools/lower-bounds.txt -o $(OLDEST_LOCK)

$(INSTALLED): $(LOCK) pyproject.toml $(VENV)/pyvenv.cfg | $(UV)
	@echo "Installing Airflow and the other dependencies into $(VENV)"
	@$(UV) pip install --quiet --python $(BIN)/python $(INSTALL_OPTIONS) -r $(LOCK) --editable .
	@touch $@

# Rebuild an environment whose interpreter is missing or has another version.
ifeq ($(filter $(PYTHON_VERSION).%,$(shell $(BIN)/python --version 2>/dev/null)),)
.PHONY: $(VENV)/pyvenv.cfg
endif

# `cd /`, here and below: inside the checkout, pyenv's shims fail unless pyenv has the version in .python-version.
$(VENV)/pyvenv.cfg: | $(UV)
	@echo "Creating $(VENV) with Python $(PYTHON_VERSION)"
	@interpreter=$$(cd / && { "$(TOOLS)/bin/uv" python find --system $(PYTHON_VERSION) 2>/dev/null \
		|| "$(TOOLS)/bin/uv" run --quiet --python "$(TOOLS)/bin/python" --script "$(CURDIR)/sandbox/fetch_python.py" \
			$(PYTHON_VERSION) "$(TOOLS)/python-$(PYTHON_VERSION)"; }) \
		&& $(UV) venv --quiet --clear --python "$$interpreter" $(VENV)

$(UV):
	cd / && $(PYTHON) -m venv "$(TOOLS)"
	.tools/bin/python -m pip install --quiet --disable-pip-version-check uv
