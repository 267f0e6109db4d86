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
benchmark:
	$(PYTHON) -m venv .venv/benchmark
	.venv/benchmark/bin/pip install -q -c constraints.txt -e ".[benchmark]"
	.venv/benchmark/bin/python -m benchmarks $(ARGS)

.venv/product: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

# Of llama-models, the tests read one file: the Llama 3 vocabulary.
.venv/tools: .venv/product
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	$(BIN)/pip install -q --no-deps llama-models
	touch $@
