# Every target sets up what it needs. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
TRAINER_SOURCES := trainer/pyproject.toml $(shell find crates/core/src trainer/native -name '*.rs' -o -name Cargo.toml)

.PHONY: build trainer test test-long lint bench

build:
	cargo build --release

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/trainer: $(TRAINER_SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable 'trainer[test]'
	touch $@

trainer: build .venv/trainer

# The release profile shares its build with the demo, so nothing is compiled twice.
test: trainer
	cargo test --release
	$(BIN)/pytest

# About an hour: 50 faults, a two-minute outage, a backlog of 5,000,000 records and a soak.
test-long: trainer
	$(BIN)/pytest -s -m long

lint: .venv/trainer
	cargo fmt --all --check
	PYO3_PYTHON=$(CURDIR)/$(BIN)/python cargo clippy --release --workspace --all-targets -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# make bench TEXT='abstracts.jsonl news.jsonl' [GENIA=folder]
bench: trainer
	@test -n '$(TEXT)' || { echo 'name the text to measure on: make bench TEXT=FILE [GENIA=FOLDER]'; exit 2; }
	$(BIN)/pip install --quiet --requirement benches/requirements.txt
	PYTHONPATH=tests $(BIN)/python -m benches $(TEXT) $(if $(GENIA),--genia $(GENIA)) $(OPTIONS)
