SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:
.PHONY: help demo down package bench omitted-steps chaos queries test test-store test-agent test-interpreter test-rust test-chaos test-helm
.PHONY: test-deployments test-versions test-compose test-install lint agent tenant debug demo-programs release release-command python-envs

LOCAL := $(CURDIR)/deploy/local
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
TOOLS = $(shell $(LOCAL)/cluster tools)
# The agent is a workspace of its own, and cargo reads its linker settings only from within its folder.
IN_AGENT = cd agent && CARGO_TARGET_DIR=target
# So is the program that leaves things behind in recycled pods.
IN_TENANT = cd tests/tenant && CARGO_TARGET_DIR=target

# Tests and benchmarks get a cluster of their own, so they leave a running demo alone.
WITH_CLUSTER = export CLUSTER_STATE=$${TMPDIR:-/tmp}/warmpod-tests; trap '$(LOCAL)/cluster down' EXIT; $(LOCAL)/cluster up;

help: ## list these targets
	@sed -nE 's/^([a-z-]+):.*## /\1\t/p' Makefile | expand -t 15

demo: ## start a cluster and warmpod, give a tour, and leave them up; WARMPOD_BIN_DIR names a build to use
	@$(LOCAL)/demo

down: ## remove what the demo left up
	@$(LOCAL)/cluster down

package: $(if $(WARMPOD_BIN_DIR),,release-command) ## put the command, the chart and the wheel in dist/; WARMPOD_BIN_DIR names a build to use
	@deploy/package $(or $(WARMPOD_BIN_DIR),$(TARGET)/release)/warmpod $(or $(DIST),dist)

bench: release tenant python-envs ## measure a release build; ONLY="latency gateway" picks parts, FLAGS=--help lists them
	@$(LOCAL)/install test
	@$(WITH_CLUSTER) $(LOCAL)/cluster exec $(TARGET)/release/examples/warmpod-bench $(ONLY) $(FLAGS)

omitted-steps: release tenant ## show that the test of recycling fails without each step of the agent's reset
	$(IN_AGENT) cargo build --locked --release --examples --features omit-steps --target-dir target/omit-steps
	@install -Dp agent/target/omit-steps/*/release/examples/warmpod-agent $(TARGET)/release/omit-steps/warmpod-agent
	@$(WITH_CLUSTER) $(LOCAL)/cluster exec $(TARGET)/release/examples/warmpod-bench omitted-steps

chaos: release ## check the promises under faults; ROUND=short, long or unguarded, SEED=N, SIZE=N
	@$(LOCAL)/install test
	@$(WITH_CLUSTER) $(LOCAL)/cluster exec $(TARGET)/release/examples/warmpod-chaos $(or $(ROUND),short) $(or $(SEED),1) $(SIZE)

queries: ## record the types of the store's queries, after a change to one or to the schema
	shared/store/with-postgres shared/store/record-queries

test-store: ## test the store alone, in seconds; test-rust includes it
	shared/store/with-postgres cargo test --locked -p warmpod-store -- $(ONLY)

test: test-agent test-interpreter test-chaos test-deployments test-rust test-install ## run every test

# The chart's tests mostly wait for pods, so the others run beside them.
test-deployments: debug python-envs
	@$(LOCAL)/install test helm
	@log=$$(mktemp); $(MAKE) -o debug -o python-envs test-helm >"$$log" 2>&1 & helm=$$!; status=0; \
		$(MAKE) -o debug test-versions test-compose || status=$$?; \
		wait $$helm || status=$$?; cat "$$log"; rm "$$log"; exit $$status

test-agent: agent
	$(IN_AGENT) cargo test --locked --release -- $(ONLY)

test-interpreter:
	examples/code-interpreter/test

# The cluster has no route out, so what its tests need from PyPI is fetched first.
python-envs:
	@tests/python-env >/dev/null
	@tests/e2b/env
	@tests/interpreter-image --prepare

# Cargo stays outside, where it can fetch, and runs each test binary inside the cluster's network.
test-rust: debug python-envs
	@$(LOCAL)/install test
	@$(WITH_CLUSTER) cargo --config "target.'cfg(unix)'.runner = ['$(LOCAL)/cluster', 'exec']" \
		test --locked --workspace --no-fail-fast --tests -- --test-threads 4 $(ONLY)

test-chaos: debug
	@$(LOCAL)/install test
	@$(WITH_CLUSTER) for round in short unguarded; do \
		$(LOCAL)/cluster exec $(TARGET)/debug/examples/warmpod-chaos $$round; done

test-helm: debug python-envs
	@$(LOCAL)/install test helm
	@$(WITH_CLUSTER) WARMPOD_BIN_DIR=$(TARGET)/debug $(LOCAL)/cluster exec tests/helm/run

# VERSIONS="1.30 1.31" tries those instead of the oldest.
test-versions:
	tests/kubernetes-versions $(VERSIONS)

test-compose: debug
	WARMPOD_BIN_DIR=$(TARGET)/debug tests/compose/run

test-install: debug demo-programs
	WARMPOD_BIN_DIR=$(TARGET)/debug tests/install/run

lint: ## run the linters
	@$(LOCAL)/install build lint conda cargo-deny
	cargo fmt --all --check
	python3 tests/import_circles.py
	python3 tests/doc_links.py
	cargo clippy --locked --workspace --all-targets -- -D warnings
	PATH=$$PATH:$(TOOLS) cargo deny --locked check licenses sources
	$(IN_AGENT) cargo fmt --check
	$(IN_AGENT) cargo clippy --locked --release --all-targets -- -D warnings
	$(IN_AGENT) PATH=$$PATH:$(TOOLS) cargo deny --locked check --config ../deny.toml --allow license-not-encountered licenses sources
	$(IN_TENANT) cargo fmt --check
	$(IN_TENANT) cargo clippy --locked --release --all-targets -- -D warnings
	$(IN_TENANT) PATH=$$PATH:$(TOOLS) cargo deny --locked check --config ../../deny.toml --allow license-not-encountered licenses sources
	git grep -lE --untracked '^#!.*sh$$|^# shellcheck shell=' | xargs shellcheck -x
	$(TOOLS)/ruff check .
	$(TOOLS)/mypy --strict deploy/local/lib/make_image.py
	$(TOOLS)/mypy --strict tests/import_circles.py tests/doc_links.py
	$(TOOLS)/mypy --strict tests/browser
	$(TOOLS)/mypy --strict --python-executable "$$(tests/python-env)/bin/python" clients/python/src/warmpod examples/sandbox
	$(TOOLS)/mypy --strict --python-executable "$$(tests/e2b/env 2.68.0)/bin/python" tests/e2b/{bed,connect_proxy}.py \
		tests/bench/sandboxes/first_output.py
	examples/code-interpreter/test mypy
	tests/compose/run mypy

# Tests get the same static, optimised agent as users do.
agent:
	@$(LOCAL)/install cluster build
	$(IN_AGENT) cargo build --locked --release --examples
	@for profile in debug release; do \
		install -Dp agent/target/*/release/examples/warmpod-agent $(TARGET)/$$profile/warmpod-agent; done

tenant:
	@$(LOCAL)/install build
	$(IN_TENANT) cargo build --locked --release --examples
	@for profile in debug release; do \
		install -Dp tests/tenant/target/*/release/examples/warmpod-tenant $(TARGET)/$$profile/warmpod-tenant; done

debug: agent tenant
	cargo build --locked --workspace --all-targets
	@ln -f $(TARGET)/debug/examples/warmpod-example $(TARGET)/debug/

# With --workspace the dependencies get the features that `debug` gives them, so the tests reuse this build.
demo-programs:
	cargo build --locked --workspace --bins --example warmpod-example
	@ln -f $(TARGET)/debug/examples/warmpod-example $(TARGET)/debug/

release: agent
	cargo build --locked --release -p warmpod -p warmpod-example -p warmpod-tests --bins --examples
	@ln -f $(TARGET)/release/examples/warmpod-example $(TARGET)/release/

release-command:
	@$(LOCAL)/install build
	cargo build --locked --release -p warmpod
