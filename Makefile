PYTHON ?= python3
PYTHON_3_14 ?= python3.14
BIN := .venv/bin
INSTALL := -m pip install --quiet --disable-pip-version-check
IS_RECENT := -c 'import sys; sys.exit(sys.version_info < (3, 15))'

# Peers with no build for Python 3.15 get an environment of their own, unless NEARKIN_PEERS_PYTHON names one.
PEERS := .venv/peers
BENCH := .venv/has-bench $(if $(NEARKIN_PEERS_PYTHON),,$(PEERS)/ready)

.PHONY: demo test test-arm lint bench bench-accuracy bench-filling bench-recall bench-scale bench-embeddings

demo: .venv/has-core
	$(BIN)/nearkin evaluate examples/iris.csv --target species

test: .venv/clients
	$(BIN)/pytest -q -n 2

test-arm: $(BIN)/python
	PYTHON=$(BIN)/python tests/on_arm.sh

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(BENCH)
	$(BIN)/python -m benchmarks $(CASES)

bench-accuracy: $(BENCH)
	$(BIN)/python -m benchmarks.accuracy $(TABLES)

bench-filling: $(BENCH)
	$(BIN)/python -m benchmarks.filling $(TABLES)

bench-recall: $(BENCH)
	$(BIN)/python -m benchmarks.recall $(OPTIONS)

bench-scale: $(BENCH)
	$(BIN)/python -m benchmarks scale

bench-embeddings: $(BENCH)
	$(BIN)/python -m benchmarks.embeddings

.venv/has-core: EXTRAS :=
.venv/has-test: EXTRAS := [test,dask]
.venv/has-lint: EXTRAS := [lint,test,dask]
.venv/has-bench: EXTRAS := [bench,dask]
.venv/has-%: pyproject.toml | $(BIN)/python
	@$(BIN)/python $(IS_RECENT) || { \
		echo "nearkin needs Python 3.15 or later, but .venv has $$($(BIN)/python -V). Delete .venv and try again." >&2; \
		exit 1; }
	$(BIN)/python $(INSTALL) --editable ".$(EXTRAS)"
	touch $@

# sklearn-compat, which imbalanced-learn needs, asks for an older scikit-learn, but works with ours.
.venv/clients: .venv/has-test
	$(BIN)/python $(INSTALL) --no-deps "imbalanced-learn>=0.14.2" "sklearn-compat>=0.1.6"
	touch $@

$(BIN)/python:
	@$(PYTHON) $(IS_RECENT) 2>/dev/null || { \
		echo "nearkin needs Python 3.15 or later, but $(PYTHON) is $$($(PYTHON) -V 2>/dev/null || echo missing)." >&2; \
		echo "Name another one, as in: make $(MAKECMDGOALS) PYTHON=python3.15" >&2; \
		exit 1; }
	$(PYTHON) -m venv .venv

# Nothing here stops the benchmarks, which name each peer that is missing. The next run tries again.
# If the list cannot be installed whole, its lines are tried one by one.
$(PEERS)/ready: benchmarks/requirements-3.14.txt | $(BIN)/python
	@echo "Setting up $(PEERS), for the peers that need Python 3.14"
	@if ! $(PYTHON_3_14) -m venv $(PEERS); then \
		echo "Going on without those peers. PYTHON_3_14 can name the interpreter." >&2; \
	elif $(PEERS)/bin/python $(INSTALL) --requirement $<; then \
		touch $@; \
	else \
		grep '^[a-z]' $< | while read -r line; do $(PEERS)/bin/python $(INSTALL) "$$line" || true; done; \
	fi
