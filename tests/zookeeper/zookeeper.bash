# What the ZooKeeper suites share, after `load helpers`.
# shellcheck shell=bash

export PYTHONPATH=$PROJECT/tests/zookeeper PYTHONDONTWRITEBYTECODE=1

# zk_of s1 prints that server's ZooKeeper address.
zk_of() {
    cut -d, -f "${1#s}" <<<"$ZK_SERVERS"
}

# zk REQUEST... sends zkwire.py's requests in a new session on $ZK or the first server.
# It prints each value, or "error N".
zk() {
    /usr/bin/python3 -m ask "${ZK:-$(zk_of s1)}" "$@"
}

# zk_says REQUEST TEXT
zk_says() {
    [[ $(zk "$1") == "$2" ]]
}

# short_form NAME prints how mounts show a long name of ASCII.
short_form() {
    echo "${1:0:160}~$(printf %s "$1" | sha256sum | cut -c 1-32)"
}

# Runs a function of scenarios.py.
scenario() {
    /usr/bin/python3 -m scenarios "$@"
}

# start_zookeeper PORT runs Debian's ZooKeeper on its own, until the test ends.
start_zookeeper() {
    printf '%s\n' "dataDir=$PWD/zookeeper" "clientPort=$1" clientPortAddress=127.0.0.1 \
        admin.enableServer=false forceSync=no >zoo.cfg
    background java -cp /usr/share/java/zookeeper.jar:/usr/share/java/slf4j-nop.jar \
        -Dzookeeper.extendedTypesEnabled=true -Dznode.container.checkIntervalMs=3600000 \
        -Dzookeeper.jmx.log4j.disable=true org.apache.zookeeper.server.ZooKeeperServerMain zoo.cfg
    ZK=127.0.0.1:$1 within 60 zk 'exists("/")' &>/dev/null
}
