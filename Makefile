# `make bench ARGS='--rows 100000'` and `make soak ARGS=crash` pass arguments on.
ARGS ?=
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: test lint tools bench soak release

# The end-to-end tests run the `staffa` program, which `cargo test` alone does not build.
test: tools
	cargo build --locked --workspace --all-targets
	cargo test --locked --workspace

lint: tools
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	shellcheck .ci/run scripts/*
	scripts/lint-examples

tools:
	scripts/tools
	scripts/tools-examples

bench: release
	target/release/staffa-bench $(ARGS)

soak: tools release
	target/release/staffa-soak $(ARGS)

release:
	cargo build --locked --release -p staffa -p staffa-e2e
