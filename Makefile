PYTHON ?= python3
BIN := .venv/bin
ACTIVE := VIRTUAL_ENV=$(CURDIR)/.venv PATH="$(CURDIR)/$(BIN):$(PATH)"

.PHONY: demo test lint build

demo: build
	$(BIN)/kohonen demo --out demo

test: lint
	cargo test --locked
	$(BIN)/pytest -q

lint: build
	cargo fmt --check
	$(ACTIVE) cargo clippy --locked --all-targets --all-features -- -D warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy

build: $(BIN)/maturin
	$(ACTIVE) maturin develop --locked --release --extras dev

$(BIN)/maturin:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip "maturin>=1.9.4,<2"
