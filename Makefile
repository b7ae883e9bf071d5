PYTHON ?= python3.11
BIN := .venv/bin
LAID_OUT := build/lint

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
	$(BIN)/pytest -n 2 --dist loadfile

quick: install
	$(BIN)/pytest -m "not slow" tests/task tests/features tests/labels tests/registry tests/runs

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# Neither tool follows setuptools' package-dir, so they read a copy that is laid out as the wheel is.
	@rm -rf $(LAID_OUT) && mkdir -p $(LAID_OUT) && cp -rp include/asofml include/asofml_model $(LAID_OUT)
	@cp -rp spark_jobs $(LAID_OUT)/asofml/jobs && cp -rp include/tasks $(LAID_OUT)/asofml/examples
	$(BIN)/mypy $(LAID_OUT)/asofml $(LAID_OUT)/asofml_model dags
	PYTHONPATH=$(LAID_OUT) $(BIN)/lint-imports --no-cache

bench: install
	$(BIN)/python -m benchmarks
