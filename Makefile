PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/pip install -q
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadgroup

# As build_kernels.py names them.
PLATFORMS ?= linux-x86_64 linux-aarch64 darwin-x86_64 darwin-arm64 win32-amd64

# The tests that bear most on the kernels.
KERNEL_TESTS ?= tests/inference tests/data/test_scanner_fuzz.py tests/families/test_against_brute_force.py \
	-k "not pgmpy and not cluster"

.PHONY: demo kernels test test-kernels lint bench docs wheels

demo: $(VENV)/.installed
	$(BIN)/bnem fit sample_data/lawn.yaml sample_data/lawn.csv

kernels: $(VENV)/.installed-dev
	$(BIN)/python build_kernels.py

test: kernels
	$(PYTEST)

# On the variants that `test` does not use. One of them checks each index, and traps undefined behaviour.
test-kernels: kernels
	$(BIN)/python build_kernels.py --strict checked
	$(PYTEST) tests/kernels
	set -e; for variant in $$($(BIN)/python -c "from bnem import kernels; print(*kernels.variants()[1:])"); do \
		echo "$$variant"; BNEM_KERNELS=$$variant $(PYTEST) $(KERNEL_TESTS); \
	done

lint: $(VENV)/.installed-dev
	$(BIN)/python build_kernels.py --strict checked
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror bnem/kernels/*.c bnem/kernels/*.cpp bnem/kernels/*.h
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: kernels $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks $(ONLY)

docs: kernels
	$(BIN)/python -m docs.refresh

wheels: $(VENV)/.installed
	set -e; for platform in $(PLATFORMS); do \
		BNEM_PLATFORM=$$platform BNEM_BUILD_CACHE=build/kernels $(BIN)/pip wheel -q --no-deps -w dist .; \
	done

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) -e .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(INSTALL) -e ".[$*]"
	touch $@
