PYTHON ?= python3.11
BIN := .venv/bin

.PHONY: install demo test quick lint bench

install: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $$(grep '^uv==' requirements.txt)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.txt
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@

demo: install
	@test -f demo/task.yaml || $(BIN)/asofml init demo
	@cd demo && ../$(BIN)/asofml dag task.yaml

test: install
	$(BIN)/pytest

quick: install
	$(BIN)/pytest -m quick

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks
