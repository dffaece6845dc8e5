# `coordd import`. The source here is another coordd; peers/ has the same from ZooKeeper itself.

load ../helpers
load zookeeper

SOURCE=127.0.0.1:2181

setup() {
    common_setup
    cluster_up --zk --servers 1 --mounts 0
    background coordd serve --data source --zk "$SOURCE" --insecure
    ZK=$SOURCE eventually zk 'exists("/")' &>/dev/null
    scenario fill "$SOURCE" 1200
    printf '\xef\xbb\xbf# Our users\r\n ann:secret\xc2\xa0\r\n\n' >credentials
}

@test "an import is equal to its source, also when it is run again" {
    run -0 admin import --from "$SOURCE/app/3" --credentials credentials
    assert_output 'copied and verified 101 nodes; left out 0 ephemerals'
    ZK=$SOURCE zk 'put("/app/3/n0000000000", b"later")'
    run -0 admin import --from "$SOURCE" --credentials credentials
    assert_line --partial 'left out /app/ephemeral'
    assert_line 'copied and verified 1208 nodes; left out 1 ephemerals'
    diff <(scenario dump "$SOURCE") <(scenario dump "$ZK_SERVERS")
    run -0 zk 'create("/other/n", mode=SEQUENTIAL)' 'get("/app/private")'
    assert_output $'/other/n0000000002\nerror -102'
}

@test "an import follows a source that changes, but does not vouch for one that never rests" {
    background scenario meddle 2182 "$SOURCE" /other 3
    eventually rm listening 2>/dev/null
    run -0 admin import --from 127.0.0.1:2182 --credentials credentials
    ZK=$ZK_SERVERS zk_says 'get("/other")' "b'0'"

    background scenario meddle 2183 "$SOURCE" /other 4
    eventually rm listening 2>/dev/null
    run -1 admin import --from 127.0.0.1:2183 --credentials credentials
    assert_line --partial 'cannot copy /other: it keeps changing'
}

@test "an import fails if it cannot copy everything, and says why" {
    run -1 admin import --from "$SOURCE"
    assert_line --partial 'left out /app/private: its ACL'
    run -1 admin import --from "$SOURCE/none"
    assert_output --partial 'has no node /none'
    run -1 admin import --from 127.0.0.1:2182
    assert_output --partial 'Connection refused'
    run -2 admin import --from nowhere
}
