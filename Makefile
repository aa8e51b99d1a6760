PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench bench-accuracy bench-scale

demo: .venv/has-core
	$(BIN)/nearkin evaluate examples/iris.csv --target species

test: .venv/has-test
	$(BIN)/pytest -q -n 2

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/has-bench
	$(BIN)/python -m benchmarks $(CASES)

bench-accuracy: .venv/has-bench
	$(BIN)/python -m benchmarks.accuracy $(TABLES)

bench-scale: .venv/has-bench
	$(BIN)/python -m benchmarks scale

.venv/has-core: EXTRAS :=
.venv/has-test: EXTRAS := [test,dask]
.venv/has-lint: EXTRAS := [lint,test,dask]
.venv/has-bench: EXTRAS := [bench,dask]
.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".$(EXTRAS)"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv
