# Each target installs the Debian packages that it lacks, and names them first.
PACKAGES := .ci/packages

.PHONY: build install demo test test-peers test-suites bench fuzz lint

build:
	@$(PACKAGES) build
	cargo build --release

install:
	@$(PACKAGES) build
	cargo install --locked --path .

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

# The fuzzer's instrumentation is an unstable feature of the compiler.
fuzz:
	command -v cargo-fuzz >/dev/null || cargo install --locked cargo-fuzz
	set -e; export RUSTC_BOOTSTRAP=1; for target in $$(cargo fuzz list); do \
	  mkdir -p fuzz/corpus/$$target; \
	  cargo fuzz run --sanitizer none $$target fuzz/corpus/$$target programs tests/peers -- \
	    -max_total_time=300 -max_len=2048 -timeout=60 -rss_limit_mb=8192; \
	done

lint:
	@$(PACKAGES) build lint
	cargo fmt --all --check
	cd fuzz && cargo fmt --check
	cargo clippy --workspace --all-features --all-targets --test peers --test suites -- -D warnings
	cargo clippy --no-default-features -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --workspace --no-deps
	shellcheck .ci/run .ci/packages
