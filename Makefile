# Every target builds for the PostgreSQL behind PG_CONFIG. Only `install` writes to it.
PG_CONFIG ?= pg_config
export PG_CONFIG

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
SCHEMA = sql/generated/idem--$(VERSION).sql

# Recursive, so that they are read after scripts/setup has installed PostgreSQL.
PG_MAJOR = $(shell $(PG_CONFIG) --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')
FEATURES = --no-default-features --features pg$(PG_MAJOR)
PGRX = PGRX_PG_CONFIG_PATH="$$(command -v $(PG_CONFIG))"
STAGE = target/stage/pg$(PG_MAJOR)
SANDBOX = scripts/sandbox $(STAGE)
# The install script, without pgrx's notes on line numbers.
PRINT_SCHEMA = sed -E '/^-- src\/lib.rs:[0-9]+$$/d' $(STAGE)/extension/idem--$(VERSION).sql

.PHONY: all setup install demo psql test test-statements test-upgrade test-clients torture \
	lint schema bench package clean

all: setup
	@echo "Building idem for PostgreSQL $(PG_MAJOR)"
	@$(PGRX) scripts/stage $(STAGE) $(FEATURES)

setup:
	@scripts/setup

# Under sudo there may be no Rust, and what `make` built is installed.
install: $(if $(shell command -v cargo),all)
	@scripts/install $(STAGE) "$(DESTDIR)"

demo: all
	@$(SANDBOX) scripts/server psql -Xq -f examples/demo.sql

psql: all
	@$(SANDBOX) scripts/server psql

# T picks tests by name: make test T=stale_token
test: all
	$(SANDBOX) cargo test --locked --no-fail-fast -p idem-rules -p idem-tests -- $(T)

# The way of reading and writing that Citus needs, on plain PostgreSQL.
test-statements: all
	IDEM_TEST_SETTINGS='idem.force_statements = on' \
		$(SANDBOX) cargo test --locked -p idem-tests --test contract --test model -- $(T)

# pg_upgrade from PG_CONFIG to NEW_PG_CONFIG.
test-upgrade: all
	$(SANDBOX) sh -c 'IDEM_OLD_BINDIR=$$IDEM_BINDIR $(MAKE) test T=pg_upgrade PG_CONFIG=$(NEW_PG_CONFIG)'

# The examples and drivers, which need Python, Node and Java.
test-clients: all
	$(SANDBOX) scripts/test-clients

torture: all
	IDEM_TORTURE=full $(SANDBOX) cargo test --locked -p idem-tests --test torture -- --nocapture

lint: all
	cargo fmt --all --check
	$(PGRX) cargo clippy --locked --all-targets $(FEATURES) -- -D warnings
	cargo clippy --locked --all-targets --workspace --exclude idem -- -D warnings
	$(PRINT_SCHEMA) | diff -u $(SCHEMA) - || { echo "If that is meant, run: make schema"; exit 1; }

schema: all
	$(PRINT_SCHEMA) >$(SCHEMA)

# B picks sections: make bench B='sizes large'
bench: all
	$(SANDBOX) cargo run --locked -q -p idem-bench -- $(B)

package: all
	@scripts/package $(STAGE) $(VERSION) $(PG_MAJOR)

clean:
	cargo clean
