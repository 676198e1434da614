PYTHON ?= python3
VENV ?= .venv
# The stages call `python`, so the environment must come first on the PATH.
IN_VENV = PATH="$(abspath $(VENV))/bin:$$PATH"

.PHONY: run test test-cluster lint versions install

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
	$(IN_VENV) lint-imports --no-cache

# After a change to the package. docs/architecture.md says when to raise a version first.
versions: install
	$(IN_VENV) python -c "from cxr_ray.runtime.code import record_digests; record_digests()"

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[onnx,dev]'
	touch $@
