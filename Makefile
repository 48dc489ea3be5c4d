PYTHON ?= python3
BIN := .venv/bin
ACTIVE := VIRTUAL_ENV="$(CURDIR)/.venv" PATH="$(CURDIR)/$(BIN):$(PATH)"
# Only Linux wheels need zig, which links them against an old glibc.
PORTABLE := $(if $(filter Linux,$(shell uname -s)),--zig --compatibility manylinux_2_28)

.PHONY: demo test test-rust test-python build dist

demo: build
	$(BIN)/kohonen demo --out demo

# The two halves build side by side, since neither keeps two cores busy.
test: $(BIN)/maturin
	$(MAKE) -j2 test-rust test-python

test-rust: $(BIN)/maturin
	cargo fmt --check
	rustfmt --check --edition 2024 fuzz/fuzz_targets/*.rs
	$(ACTIVE) cargo clippy --locked --all-targets --all-features -- -D warnings
	cargo clippy --manifest-path fuzz/Cargo.toml --target-dir target --no-default-features -- -D warnings
	cargo test --locked --quiet

test-python: build
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/pytest -q -rs

build: $(BIN)/maturin
	$(ACTIVE) maturin develop --locked --release --extras dev,dask,zarr --quiet

dist: $(BIN)/maturin
	$(BIN)/pip install --quiet ziglang==0.14.1
	$(ACTIVE) maturin build --locked --release --sdist --out dist $(PORTABLE)

$(BIN)/maturin:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip "maturin>=1.9.4,<2"
