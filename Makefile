# Each target first installs what it needs into .venv. See docs/contributing.md.

VENV ?= .venv
LAB ?= .lab
# Most tests wait more than they compute. The lab's and the node's get the machine to themselves.
JOBS ?= 3
ALONE := tests/lab tests/node tests/kind
BIN := $(abspath $(VENV))/bin
NEW_ENOUGH := import sys; sys.exit(sys.version_info < (3, 11))
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name -c '$(NEW_ENOUGH)' 2>/dev/null && echo $$name && break; done)

export PATH := $(BIN):$(PATH):$(abspath $(LAB))/bin
# The tests start corepy hundreds of times, and each start would compile it.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo run test lint format bench setup
.NOTPARALLEL:

help:
	@echo "make demo    show a small application's look-ups on a live page"
	@echo "make run     serve Corefile.example on 127.0.0.1:1053"
	@echo "make test    run the tests; ARGS='tests/plugins -k cache' chooses some"
	@echo "make lint    check style, types and the import rules"
	@echo "make format  fix what ruff can"
	@echo "make bench   compare with CoreDNS; needs the lab's programs"
	@echo "make setup   install all the development tools, the fuzzer too"

demo: $(VENV)/.has-corepy
	@$(VENV)/bin/python examples/demo/demo.py $(ARGS)

run: $(VENV)/.has-corepy
	$(VENV)/bin/corepy -conf Corefile.example $(ARGS)

test: $(VENV)/.has-test
ifdef ARGS
	$(VENV)/bin/pytest $(ARGS)
else
	$(VENV)/bin/pytest --numprocesses $(JOBS) --dist loadfile $(addprefix --ignore ,$(ALONE))
	$(VENV)/bin/pytest --durations 10 $(ALONE)
endif

lint: $(VENV)/.has-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy --strict -p corepy -p corepy_commands -p corepy_plugins -p corepy_pytest
	$(VENV)/bin/lint-imports

format: $(VENV)/.has-lint
	$(VENV)/bin/ruff format .
	$(VENV)/bin/ruff check --fix .

bench: $(VENV)/.has-corepy
	$(VENV)/bin/python tests/lab/bench.py coredns corepy --table $(ARGS)

setup: $(VENV)/.has-test $(VENV)/.has-lint $(VENV)/.has-fuzz

$(VENV)/bin/pip:
	@test -n "$(PYTHON)" || { echo "corepy needs Python 3.11 or later: set PYTHON" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-corepy: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.has-%: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@ $(VENV)/.has-corepy

# The type checker reads corepy_pytest, which imports pytest.
$(VENV)/.has-lint: $(VENV)/.has-test
