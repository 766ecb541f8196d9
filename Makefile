# Each target installs the Debian packages that it lacks, and names them first.
PACKAGES := .ci/packages

.PHONY: build demo test test-peers test-suites bench lint

build:
	@$(PACKAGES) build
	cargo build --release

demo:
	@$(PACKAGES) build
	cargo run -- test

test:
	@$(PACKAGES) build
	cargo test --workspace

test-peers:
	@$(PACKAGES) build peers
	cargo test --workspace --test peers

test-suites:
	@$(PACKAGES) build peers suites
	cargo test --release --workspace --test suites -- --nocapture

bench:
	@$(PACKAGES) build peers
	cargo bench --features iced-assembler --bench speed -- $(ONLY)

lint:
	@$(PACKAGES) build lint
	cargo fmt --all --check
	cargo clippy --workspace --all-features --all-targets --test peers --test suites -- -D warnings
	cargo clippy --no-default-features -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --workspace --no-deps
	shellcheck .ci/run .ci/packages
