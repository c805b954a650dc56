BIN := tools/venv/bin
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check
PYTHON_VERSION := $(shell cat .python-version)
FOUND_PYTHON = $(if $(PYTHON),command -v '$(PYTHON)',tools/find_python.sh $(PYTHON_VERSION))
HAS_VERSION = -c 'import sys; sys.exit(sys.version_info < ($(subst .,$(COMMA) ,$(PYTHON_VERSION))))'
COMMA := ,
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile

.PHONY: install demo test test-slow test-all gpu-check lint benchmark options

install: tools/venv/.installed

# `make install TORCH=...` also changes an environment that is already there.
ifeq ($(origin TORCH),command line)
.PHONY: tools/venv/.installed
endif

# An environment of an older Python is made again.
tools/venv/.installed: pyproject.toml setup.py .python-version
	@$(BIN)/python $(HAS_VERSION) 2> /dev/null && [ -x $(BIN)/pip ] || { \
	    python=$$($(FOUND_PYTHON)) && "$$python" $(HAS_VERSION) || \
	        { echo "Python $(PYTHON_VERSION) is needed." >&2; exit 1; }; \
	    echo "Making tools/venv from $$python"; "$$python" -m venv --clear tools/venv; }
	$(BIN)/python $(PIP_INSTALL) --editable '.[dev]'
	$(if $(TORCH),$(BIN)/python $(PIP_INSTALL) --no-warn-conflicts torch==$(TORCH))
	touch $@

# The libraries on the oldest Python and torch that the source runs on, for one slow test.
tools/venv-oldest/.installed: pyproject.toml
	python=$$(tools/find_python.sh 3.12) && "$$python" -m venv --clear $(@D)
	$(@D)/bin/python $(PIP_INSTALL) torch==2.11.0 $$($(@D)/bin/python tools/library_names.py)
	touch $@

demo: install
	egs/demo/asr1/run.sh

test: install
	$(PYTEST) -m 'not slow'

test-slow: install tools/venv-oldest/.installed
	$(BIN)/pytest -m slow

test-all: test test-slow

gpu-check: install
	$(BIN)/python tools/gpu_check.py $(ARGS)

benchmark: install
	PYTHONPATH=tools $(BIN)/python -m benchmark $(ARGS)

options: install
	$(BIN)/python tools/option_reference.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	git ls-files -z '*.sh' '*.pl' tools/bin .ci/run | xargs -0 $(BIN)/shellcheck --external-sources
