PYTHON ?= python3
VENV ?= .venv
# The stages call `python`, so the environment must come first on the PATH.
IN_VENV = PATH="$(abspath $(VENV))/bin:$$PATH"

.PHONY: run test test-cluster lint install

run: install
	$(IN_VENV) dvc repro

test: lint
	$(IN_VENV) pytest -m "not cluster"

test-cluster: install
	$(IN_VENV) pytest -m cluster -rs

lint: install
	$(IN_VENV) ruff check .
	$(IN_VENV) ruff format --check .
	$(IN_VENV) mypy

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[onnx,dev]'
	touch $@
