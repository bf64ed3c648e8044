PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/pip install -q

.PHONY: demo kernels test lint bench docs

demo: $(VENV)/.installed
	$(BIN)/bnem fit sample_data/lawn.yaml sample_data/lawn.csv

kernels: $(VENV)/.installed-dev
	$(BIN)/python build_kernels.py

test: kernels
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadgroup

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks $(ONLY)

docs: $(VENV)/.installed
	$(BIN)/python -m docs.refresh

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) -e .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(INSTALL) -e ".[$*]"
	touch $@
