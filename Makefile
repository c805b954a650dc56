PYTHON ?= python3
TORCH ?= 2.13.0
BIN := tools/venv/bin
PIP_INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check

.PHONY: install demo test test-slow test-all lint benchmark options

install: tools/venv/.installed

# `make install TORCH=...` also changes an environment that is already there.
ifeq ($(origin TORCH),command line)
.PHONY: tools/venv/.installed
endif

tools/venv/.installed: pyproject.toml setup.py
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=/path/to/python3.11")'
	$(PYTHON) -m venv tools/venv
	$(PIP_INSTALL) torch==$(TORCH)
	$(PIP_INSTALL) --editable '.[dev]'
	touch $@

demo: install
	egs/demo/asr1/run.sh

test: install
	$(BIN)/pytest -m 'not slow'

test-slow: install
	$(BIN)/pytest -m slow

test-all: test test-slow

benchmark: install
	PYTHONPATH=tools $(BIN)/python -m benchmark $(ARGS)

options: install
	$(BIN)/python tools/option_reference.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	git ls-files -z '*.sh' '*.pl' .ci/run | xargs -0 $(BIN)/shellcheck --external-sources
