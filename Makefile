# `make bench ARGS='--rows 100000'` and `make soak ARGS=crash` pass arguments on.
ARGS ?=
export PATH := $(CURDIR)/.tools/bin:$(PATH)
# Always the same packages, so that their dependencies have the same features and are built once.
BUILD := cargo build --locked --release -p staffa -p staffad -p staffa-operator -p staffa-e2e
# The end-to-end tests run `staffa` and `staffad`, which `cargo test` alone does not build.
BUILD_TESTS := cargo build --locked --workspace --bins --tests

.PHONY: test lint tools bench bench-hbase soak release cluster simulate simulate-scale image e2e-kubernetes e2e-clients e2e-console \
	e2e-upgrade screenshot dist e2e-install generate chaos fuzz planted-bugs e2e-move bench-import e2e-replication \
	bench-python version

test: tools
	$(BUILD_TESTS)
	cargo test --locked --workspace

lint: tools
	cargo fmt --all --check
	@# Nothing is linked, so libFuzzer need not be compiled.
	CUSTOM_LIBFUZZER_PATH=unused/libunused.a cargo clippy --locked --workspace --all-targets --features staffa-fuzz/libfuzzer -- -D warnings
	cargo deny --locked check --hide-inclusion-graph licenses bans
	shellcheck .ci/run scripts/* e2e/hbase/real-hbase e2e/hbase/suite/run e2e/cassandra/real-cassandra examples/hadoop/run
	scripts/lint-examples
	biome lint --error-on-warnings services/console/assets/*.js
	actionlint
	git apply --check simulation/bugs/*.patch

tools:
	scripts/tools
	scripts/tools-examples
	scripts/tools-clients
	scripts/tools-python

bench: release
	$(BUILD) --bin staffa-bench
	target/release/staffa-bench $(ARGS)

bench-hbase: release
	$(BUILD) --bin staffa-bench
	target/release/staffa-bench versus-hbase $(ARGS)

bench-import: release
	scripts/tools-hadoop
	$(BUILD) --bin staffa-bench
	scripts/with-hbase-on-hdfs target/release/staffa-bench snapshot-import $(ARGS)

bench-python: release tools
	STAFFA_PROGRAM=target/release/staffa PYTHONPATH=.tools/python \
		.tools/venv/bin/python clients/python/benchmarks/flights.py "$$(scripts/fetch-flights)"

soak: release
	$(BUILD) --bin staffa-soak
	target/release/staffa-soak $(ARGS)

FROM ?= 0
SEEDS ?= 100
simulate:
	@cargo build --locked --profile simulation -p staffa-simulation
	@target/simulation/staffa-simulation --from $(FROM) --seeds $(SEEDS) $(ARGS)

SERVERS ?= 300
simulate-scale:
	@cargo build --locked --profile simulation -p staffa-simulation
	@target/simulation/staffa-simulation --scale $(SERVERS) $(ARGS)

planted-bugs:
	scripts/planted-bugs $(ARGS)

# It needs Linux with user namespaces, and iproute2.
MINUTES ?= 5
SEED ?= 1
chaos: release
	go build -C e2e/check-history -o $(CURDIR)/.tools/bin/check-history .
	$(BUILD) --bin staffa-chaos
	@target/release/staffa-chaos --minutes $(MINUTES) --seed $(SEED)

# MINUTES on each target, or on those of `ARGS='filter shell'`.
fuzz:
	scripts/fuzz $(MINUTES) $(ARGS)

# etcd, MinIO, two masters, three region servers, three journal nodes and a gateway, until Ctrl-C.
cluster: release
	scripts/cluster target/release

VERSION := $(shell sed -n 's/^appVersion: //p' charts/staffa/Chart.yaml)
version:
	@echo $(VERSION)

image: release
	$(BUILD) --bin staffa-operator
	scripts/image staffa:$(VERSION) target/staffa.tar $(addprefix target/release/,staffa staffad staffa-operator)

# make e2e-kubernetes CONTEXT=kind-kind LOAD='kind load image-archive'
e2e-kubernetes: tools image
	$(BUILD) --bin staffa-kubernetes
	target/release/staffa-kubernetes test --context '$(CONTEXT)' --load '$(LOAD)' $(ARGS)

# HBase's stock clients, and real HBase to compare with.
e2e-clients: tools
	scripts/tools-clients all
	scripts/tools-hadoop
	scripts/tools-applications
	$(BUILD_TESTS)
	scripts/with-real-hbase cargo test --locked --workspace --test it -- --include-ignored --test-threads 1 \
		hbase_clients:: hbase_suite:: applications:: hbases_own_shell thrift:: rest:: hadoop:: changes::the_flights --skip sparks_connector
	RELEASE=2.4 scripts/with-real-hbase cargo test --locked --workspace --test it -- --ignored sparks_connector

# Snapshots, replication and `staffa migrate`, with real HBase on HDFS as the source. MEGABYTES sizes the largest table.
e2e-move: release
	scripts/tools-hadoop
	$(BUILD_TESTS)
	PROGRAMS=$(CURDIR)/target/release scripts/with-hbase-on-hdfs \
		cargo test --locked --workspace --test it -- --ignored --test-threads 1 --nocapture move_in::

# Both ways with another cluster and with real HBase, whose ZooKeeper must let it be paused for as long as each peer is away.
AWAY_SECONDS ?= 300
e2e-replication: tools
	$(BUILD_TESTS)
	AWAY_SECONDS=$(AWAY_SECONDS) SITE='hbase.zookeeper.property.tickTime=60000 zookeeper.session.timeout.localHBaseCluster=1200000' scripts/with-real-hbase \
		cargo test --locked --workspace --test it -- --include-ignored --nocapture replicate_both_ways

# It builds the last release, so it needs the repository's history.
e2e-upgrade: tools
	scripts/build-release
	$(BUILD_TESTS)
	cargo test --locked --workspace --test it -- --ignored upgrade::the_last_release

# The console in a real browser. It needs `chromium` on PATH.
e2e-console: tools
	$(BUILD_TESTS)
	cargo test --locked --workspace --test it -- --ignored --test-threads 1 console_browser::

screenshot:
	SCREENSHOTS=$(CURDIR)/target/screenshots $(MAKE) e2e-console
	cp target/screenshots/readme.png docs/console.png

dist: release
	$(BUILD) --bin staffa-operator
	scripts/dist $(VERSION) target/release

# Installs the program and the Python package, each from its archive and from this repository's last commit, and tries them.
# Then it packages the client's crates.
e2e-install: dist
	rm -rf target/installed && mkdir -p target/installed/archive
	tar --extract --file target/dist/staffa-$(VERSION)-*.tar.gz --directory target/installed/archive --strip-components 1
	scripts/check-installed target/installed/archive/bin/staffa
	cd / && cargo install --locked --git file://$(CURDIR) --root $(CURDIR)/target/installed/git staffa
	scripts/check-installed target/installed/git/bin/staffa
	.tools/venv/bin/pip wheel --quiet --no-deps --wheel-dir target/dist ./clients/python
	scripts/check-python target/installed/archive/bin/staffa target/dist/staffa-$(VERSION)-*.whl
	scripts/check-python target/installed/archive/bin/staffa 'git+file://$(CURDIR)#subdirectory=clients/python'
	cargo package --locked $(addprefix -p staffa-,env model filter api credentials rpc client)

# The CRDs, the cluster's part of the values' schema, and the references in docs/.
generate:
	GENERATE=1 cargo test --locked --workspace --test it generated::

release:
	scripts/tools
	$(BUILD) --bin staffa --bin staffad
