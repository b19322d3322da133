PYTHON ?= python3
VENV ?= .venv
# Extra requirements for a new environment, such as django==6.0.
PIN ?=
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# The PostgreSQL driver is large, so it is installed only for a site that uses it.
SITE := $(VENV)/.runtime $(if $(findstring postgres,$(DATABASE_URL)),$(VENV)/.postgresql)
DEV := $(VENV)/.dev

.PHONY: run worker test lint messages bench proof screenshots

run: $(SITE)
	@$(BIN)/editor-site

worker: $(SITE)
	@$(BIN)/editor-site worker $(ARGS)

# The tests start many processes, and without cached bytecode each would compile the project.
test: $(DEV)
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

messages: $(VENV)/.runtime
	$(BIN)/django-admin makemessages --locale de --no-location --no-obsolete --no-wrap \
		--ignore benchmarks --ignore data --ignore dist --ignore docs --ignore tests
	msgfmt --check --output-file locale/de/LC_MESSAGES/django.mo locale/de/LC_MESSAGES/django.po

bench: $(DEV)
	$(BIN)/python -m benchmarks $(ARGS)

proof: $(DEV)
	FULL_PROOF=1 $(BIN)/pytest tests/end_to_end/proof $(ARGS)

screenshots: $(DEV)
	$(BIN)/python -m docs.screenshots

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable . $(PIN)
	@touch $@

$(VENV)/.postgresql: $(VENV)/.runtime
	$(INSTALL) --editable '.[postgresql]' $(PIN)
	@touch $@

$(DEV): pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable '.[dev]' $(PIN)
	@touch $(VENV)/.runtime $(VENV)/.postgresql $@
