PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install demo lint test bench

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
	$(BIN)/pytest $(ARGS)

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
