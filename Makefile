# Every target builds for the PostgreSQL behind PG_CONFIG. Only `install` writes to it.
PG_CONFIG ?= pg_config
export PG_CONFIG

# Recursive, so that they are read after scripts/setup has installed PostgreSQL.
PG_MAJOR = $(shell $(PG_CONFIG) --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')
FEATURES = --no-default-features --features pg$(PG_MAJOR)
PGRX = PGRX_PG_CONFIG_PATH="$$(command -v $(PG_CONFIG))"
STAGE = target/stage/pg$(PG_MAJOR)
SANDBOX = scripts/sandbox $(STAGE)

.PHONY: all setup install demo psql test test-clients lint schema bench torture package clean

all: setup
	@echo "Building idem for PostgreSQL $(PG_MAJOR)"
	@$(PGRX) scripts/stage $(STAGE) $(FEATURES)

setup:
	@scripts/setup

install: all
	@scripts/install $(STAGE) "$(DESTDIR)"

demo: all
	@$(SANDBOX) scripts/server psql -Xq -f examples/demo.sql

psql: all
	@$(SANDBOX) scripts/server psql

# T picks tests by name: make test T=stale_token
test: all
	$(SANDBOX) cargo test -p idem-rules -p idem-tests -- $(T)

clean:
	cargo clean
