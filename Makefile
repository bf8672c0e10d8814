PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install demo lint test test-kit fuzz bench

install: .venv/.dev  ## Everything: the package, its tools, Pyfhel and Redis.
	@infra/install-pyfhel.sh $(BIN)/python
	@infra/install-redis.sh .venv

demo: .venv/.package  ## Without Redis, the demo runs embedded and says so.
	@infra/install-redis.sh .venv || true
	@$(BIN)/vericlust demo

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: install lint
	@infra/install-chromium.sh
	@infra/install-server.sh .venv minio minio
	@infra/install-server.sh .venv valkey valkey-server
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

test-kit: install .tools/kit/.done  ## The images, units, manifests and alerts. Needs Debian and root.
	infra/build-images.sh
	PATH="$(CURDIR)/.tools/kit/bin:$$PATH" $(BIN)/pytest infra/tests $(ARGS)

.tools/kit/.done: infra/tests/install-tools.sh | $(BIN)/python
	$< .venv $(@D)
	@touch $@

FUZZ_TARGETS ?= wire receipts settings text
FUZZ_SECONDS ?= 150

fuzz: .venv/.dev .tools/atheris  ## Each target in tests/fuzz, for FUZZ_SECONDS.
	@for target in $(FUZZ_TARGETS); do echo "Fuzzing $$target"; \
	  PYTHONPATH=.tools/atheris $(BIN)/python -m tests.fuzz $$target $(FUZZ_SECONDS) || exit; \
	done

.tools/atheris: | $(BIN)/python
	$(PIP) --target $@ atheris

bench: install  ## DATA=folder adds real data sets.
	$(BIN)/python -m benchmarks $(if $(DATA),--data "$(DATA)") $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("vericlust needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.package: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[dev]'
	@touch $@ .venv/.package
