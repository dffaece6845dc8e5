# Against Debian's ZooKeeper and its clients. `make zookeeper-peers` runs this.

load ../../helpers
load ../zookeeper

ZOOKEEPER=127.0.0.1:2181

setup() {
    common_setup
    [[ $BATS_TEST_DESCRIPTION == *TLS* ]] || cluster_up --zk --mounts 0
}

has_said() {
    grep -qF -- "$1" said
}

has_data() {
    ZK=$(zk_of "$(cluster leader)") zk_says "get('$1')" "b'$2'"
}

# A client may lose a command while it looks for a server, so it is repeated until it has worked.
say_until() {
    echo "$1" >&5
    within 2 "${@:2}" 2>/dev/null
}

# through_failovers CREATE_EPHEMERAL SHELL... has a shell register, and go on in that session while
# each leader in turn is killed. That takes its own server away sooner or later.
through_failovers() {
    local round leader
    mkfifo commands
    exec 5<>commands
    background sh -c 'exec "$@" <commands >>said 2>&1' sh "${@:2}"
    eventually say_until "$1" zk_says 'exists("/member")' ''
    for round in 1 2 3; do
        leader=$(cluster leader)
        kill_leader
        eventually say_until "set /member round$round" has_data /member "round$round"
        cluster start "$leader"
    done
    eventually say_until 'get /member' has_said round3
}

@test "ZooKeeper's Java shell keeps its session through failovers" {
    through_failovers 'create -e /member first' \
        /usr/share/zookeeper/bin/zkCli.sh -server "$ZK_SERVERS"
    local said
    for said in 'create -c /box|Created /box' 'create -t 9000 /timed|Created /timed' \
        'ls -R /|/zookeeper/quota' 'getAllChildrenNumber /zookeeper|2' 'getEphemerals /|[/member]' \
        'addauth digest ann:x\nwhoami|digest: ann' 'getAcl /box|: cdrwa' 'sync /|Sync is OK' \
        'addWatch /box\ncreate /box/n|type:NodeCreated path:/box/n' \
        'reconfig -remove 1|Reconfig is disabled'; do
        : >said
        echo -e "${said%|*}" >&5
        eventually has_said "${said#*|}"
    done
}

@test "ZooKeeper's C client keeps its session through failovers" {
    through_failovers 'create +e /member' /usr/lib/zookeeper/bin/cli_mt -h "$ZK_SERVERS"
}

@test "the Java shell connects over TLS as the manual says" {
    cluster_up --zk --keys --servers 1 --mounts 0
    local keys=$CLUSTER_DIR/keys/client
    openssl pkcs8 -topk8 -nocrypt -in "$keys/key.pem" | cat - "$keys/cert.pem" >keystore.pem
    local jars=(/usr/share/java/{zookeeper,commons-cli,slf4j-nop,netty-{all,codec,resolver}}.jar)
    run java -cp "$(IFS=: && echo "${jars[*]}")" \
        -Dzookeeper.clientCnxnSocket=org.apache.zookeeper.ClientCnxnSocketNetty \
        -Dzookeeper.client.secure=true -Dzookeeper.ssl.hostnameVerification=false \
        -Dzookeeper.ssl.keyStore.location=keystore.pem \
        -Dzookeeper.ssl.trustStore.location="$keys/server-ca.pem" \
        org.apache.zookeeper.ZooKeeperMain -server "$ZK_SERVERS" ls /
    assert_line '[zookeeper]'
}

# sasl_outcome HOST:PORT
sasl_outcome() {
    timeout 60 java -cp /usr/share/java/zookeeper.jar:/usr/share/java/slf4j-nop.jar \
        -Djava.security.auth.login.config=jaas.conf "$BATS_TEST_DIRNAME/Sasl.java" "$1"
}

@test "a Java client with a JAAS file fares as with a ZooKeeper that has no SASL" {
    start_zookeeper "${ZOOKEEPER#*:}"
    echo 'Client { org.apache.zookeeper.server.auth.DigestLoginModule required
          username="ann" password="secret"; };' >jaas.conf
    run -0 sasl_outcome "$(zk_of s1)"
    assert_line AuthFailed
    assert_output "$(sasl_outcome "$ZOOKEEPER")"
}

@test "random requests get the same replies and events as from ZooKeeper" {
    start_zookeeper "${ZOOKEEPER#*:}"
    "$BATS_TEST_DIRNAME/../differential.py" "$ZOOKEEPER" "$(zk_of s1)" "${SEEDS:-20}" >&3
}

@test "an import names what applications keep below /zookeeper" {
    start_zookeeper "${ZOOKEEPER#*:}"
    ZK=$ZOOKEEPER zk 'create("/app")' 'create("/zookeeper/mine")' 'create("/zookeeper/mine/n")' \
        'create("/zookeeper/quota/app")' 'put("/zookeeper", b"note")'
    run -1 admin import --from "$ZOOKEEPER"
    assert_line --partial 'left out /zookeeper: '
    assert_line --partial 'left out /zookeeper/mine: '
    assert_line --partial 'left out /zookeeper/quota/app: '
    assert_line --partial '3 persistent nodes, and all below them, are missing'
    run -1 admin import --from "$ZOOKEEPER/zookeeper/mine"
    assert_line --partial 'left out /zookeeper/mine: '
    run -0 admin import --from "$ZOOKEEPER/app"
}

@test "100,000 nodes imported from ZooKeeper compare equal" {
    start_zookeeper "${ZOOKEEPER#*:}"
    scenario fill "$ZOOKEEPER" 100000
    echo ann:secret >credentials
    admin import --from "$ZOOKEEPER" --credentials credentials >&3
    scenario dump "$ZOOKEEPER" >theirs
    scenario dump "$(zk_of s2)" >ours
    has_lines ours 100000
    cmp theirs ours
}
