# The ZooKeeper port, alone and beside mounts.

load ../helpers
load zookeeper

setup_file() {
    cluster_up --zk
}

@test "pipelined reads see the session's earlier writes and no later one" {
    scenario order
}

@test "stat fields, sequence numbers, multis and TTL nodes are ZooKeeper's" {
    scenario stats
}

@test "a session moves to another server with its password, and catches up on its watches" {
    scenario moving
}

@test "a silent session expires, and one that pings does not" {
    scenario expiry
}

@test "an event arrives before the data that shows its change" {
    scenario event_before_data
}

@test "ACLs hide data, hashes and events" {
    scenario acls
}

@test "what is too large, malformed or absent is refused, and the session goes on" {
    scenario limits
}

@test "the four-letter words are answered" {
    scenario words
}

@test "a client's writes raise inotify events, and its nodes take their kinds" {
    zk 'create("/seen")'
    settle
    background inotifywait -qm -e create,delete,close_write --format '%e %f' -o events \
        "$ROOT_B/zk/seen"
    eventually is_watching $!
    zk 'create("/seen/n", b"one")'
    eventually has "$ROOT_B/zk/seen/n" one
    eventually grep -qs CLOSE_WRITE events
    zk 'create("/seen/n/child")'
    eventually grep -q ISDIR events
    assert_equal "$(<events)" $'CREATE n\nCLOSE_WRITE,CLOSE n\nDELETE n\nCREATE,ISDIR n'
    has "$ROOT_B/zk/seen/n/@data" one
}

@test "a shell's writes fire a client's watch, but only those that it may read" {
    run -0 scenario hears "cd $ROOT_A
        echo 1 >zk/shell; echo 2 >zk/shell; echo 3 >zk/new; mv zk/new zk/shell; rm zk/shell
        echo x >outside; (umask 077; echo x >zk/private; mkdir zk/closed); echo x >zk/closed/f"
    assert_output "created /shell
written /shell
created /new
deleted /new
written /shell
deleted /shell"
}

@test "neither side reads what the other restricted" {
    zk 'auth("ann:secret")' 'create("/anns", b"secret", [(31, "auth", "")])' \
        'create("/public", b"hello")'
    settle
    run -1 as_nobody cat "$ROOT_B/zk/anns"
    assert_output --partial 'Permission denied'
    run -0 as_nobody cat "$ROOT_B/zk/public"

    mkdir "$ROOT_A/zk/roots"
    echo open >"$ROOT_A/zk/roots/f"
    run -0 zk 'get("/roots/f")' 'put("/roots/f", b"")' 'delete("/roots/f")' 'create("/roots/g")'
    assert_output "b'open\\n'"$'\nerror -102\nerror -102\nerror -102'
    chmod 700 "$ROOT_A/zk/roots"
    run -0 zk 'get("/roots/f")' 'exists("/roots/f")' 'children("/roots")'
    assert_output $'error -102\nerror -102\nerror -102'
}

@test "a client reaches nothing outside its subtree" {
    echo secret >"$A/outside"
    ln -s "../${A##*/}" "$ROOT_A/zk/link"
    run -0 zk 'get("/link")' 'get("/link/outside")' "get('/../${A##*/}/outside')" 'children("/..")'
    assert_output "b'../${A##*/}'"$'\nerror -101\nerror -101\nerror -101'
}

@test "pipelined writes outlast the leader, each applied once" {
    scenario failover
}

@test "a server without a quorum serves read-only clients until it has one" {
    scenario read_only
}
