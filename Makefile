# ARGS goes to pytest, as in: make claims ARGS="-k donor"
PYTHON ?= python3
BIN = .venv/bin

.PHONY: claims taboo quirks test benchmark

claims: .venv/product
	$(BIN)/pytest claims -q --tb=short $(ARGS)

taboo quirks: .venv/product
	$(BIN)/pytest claims -q --tb=short --suite $@ $(ARGS)

test: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	OMP_NUM_THREADS=1 $(BIN)/pytest tests $(wildcard claims/*/tests) -q -n 2 --dist worksteal $(ARGS)

# In an environment of its own, because TransformerLens holds transformers back.
# interp-engine is plain Python, and runs on 3.14 although it does not say so.
benchmark:
	$(PYTHON) -m venv .venv/benchmark
	.venv/benchmark/bin/pip install -q -e ".[benchmark]"
	.venv/benchmark/bin/pip install -q --no-deps --ignore-requires-python interp-engine
	.venv/benchmark/bin/python -m benchmarks $(ARGS)

.venv/product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

# Of llama-models, the tests read one file: the Llama 3 vocabulary.
.venv/tools: .venv/product
	$(BIN)/pip install -q -e ".[dev]"
	$(BIN)/pip install -q --no-deps llama-models
	touch $@
