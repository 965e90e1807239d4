PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check

demo: .venv/yobu
	$(BIN)/yobu ask HuggingFaceTB/SmolLM2-1.7B-Instruct "What is 1234 times 5678?" --tools examples/tools.py

test: .venv/dev
	$(BIN)/pytest

check: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

.venv/yobu: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

# EXTRAS=gguf,transformers also tests those two engines. The first needs a compiler, and the second is large.
.venv/dev: .venv/yobu
	$(BIN)/pip install --quiet --editable ".[dev,mcp,langchain$(if $(EXTRAS),$(comma)$(EXTRAS))]"
	touch $@

comma := ,
