# Every target sets up what it needs. PYTHON must be 3.11 or later.
PYTHON ?= python3
PREFIX ?= /usr/local
DEVICE ?= cpu
BIN := .venv/bin
TARGET := $(or $(CARGO_TARGET_DIR),target)
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
RELEASE := hyperspan-$(VERSION)-$(DEVICE)-$(shell uname -sm | tr 'A-Z ' 'a-z-')
TRAINER_SOURCES := trainer/pyproject.toml $(shell find crates/core/src trainer/native -name '*.rs' -o -name Cargo.toml)

.PHONY: build trainer test test-long lint bench install dist wheel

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

# The binary, ONNX Runtime for DEVICE, genia-accurate and the licences.
install: build
	install -D $(TARGET)/release/hyperspan '$(PREFIX)/bin/hyperspan'
	$(TARGET)/release/hyperspan runtime --device $(DEVICE) --into '$(PREFIX)/lib/hyperspan'
	mkdir -p '$(PREFIX)/share/hyperspan/models'
	cp -R models/genia-accurate '$(PREFIX)/share/hyperspan/models'
	for model in genia-fast news-fast; do \
	    install -D -m 644 models/$$model/README.md '$(PREFIX)'/share/hyperspan/models/$$model/README.md; done
	cp -R README.md CHANGELOG.md CREDITS.md LICENSE pipeline.toml deploy docs schemas '$(PREFIX)/share/hyperspan'
	$(PYTHON) tools/licences.py > '$(PREFIX)/share/hyperspan/THIRD-PARTY-LICENCES.txt'

# An archive of that installation, which runs from wherever it is unpacked.
dist:
	rm -rf $(TARGET)/dist/$(RELEASE)
	$(MAKE) install PREFIX=$(TARGET)/dist/$(RELEASE)
	tar -C $(TARGET)/dist --owner=0 --group=0 -czf $(TARGET)/dist/$(RELEASE).tar.gz $(RELEASE)

wheel: | $(BIN)/pip
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir $(TARGET)/dist ./trainer
