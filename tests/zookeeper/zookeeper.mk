# The tests that need other people's ZooKeeper software, and so are not part of `make test`,
# and the type check of this folder's Python.

.PHONY: kazoo zookeeper-peers

# Left out: SASL and reconfig, which coordd lacks; other event loops; kazoo's own packaging.
KAZOO_TESTS := not sasl and not TestReconfig and not gevent and not eventlet and not test_build

kazoo: all ## Run the test suite of the kazoo client against the ZooKeeper port.
	@contrib/install-deps test peers
	@COORD_BIN=$(abspath $(BUILD))/bin PYTHONPATH=tests/zookeeper PYTHONDONTWRITEBYTECODE=1 \
	    unshare --net --pid --fork --kill-child --mount-proc sh -ec 'ip link set lo up; \
	    timeout 900 /usr/bin/python3 -m pytest -q -p kazoo_cluster -p no:cacheprovider \
	    --disable-warnings --pyargs kazoo.tests -k "$(KAZOO_TESTS)"'

zookeeper-peers: all ## Compare with ZooKeeper, import from it, and run Patroni, Curator and its own clients.
	@contrib/install-deps test peers zookeeper-users
	@BUILD=$(BUILD) SUITE_SECONDS=1200 tests/run tests/zookeeper/peers/*.bats

lint: build/lint/tests/zookeeper.mypy

# The settings let it pass without kazoo and pytest, which only `make kazoo` installs.
build/lint/tests/zookeeper.mypy: tests/zookeeper/mypy.ini $(wildcard tests/zookeeper/*.py)
	@mypy --strict --no-error-summary --cache-dir $@.cache --config-file $^
	@touch $@
