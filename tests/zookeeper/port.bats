# The ZooKeeper port, alone and beside mounts.

load ../helpers
load zookeeper

setup_file() {
    cluster_up --zk --serve-flags '--zk-min-timeout 1'
}

@test "pipelined reads see the session's earlier writes and no later one" {
    scenario order
}

@test "stat fields, sequence numbers, multis and TTL nodes are ZooKeeper's" {
    scenario stats
}

@test "create2, containers, checks, getChildren2, counts, multi-reads and setACL are answered" {
    scenario operations
}

@test "each kind of watch is checked and removed by itself, and only by its owner" {
    scenario check_and_remove
}

@test "persistent and recursive watches are set again after a reconnect, and go on firing" {
    scenario lasting_watches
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
        echo x >outside; (umask 077; echo x >zk/private; mkdir zk/closed); echo x >zk/closed/f" \
        'add_watch("/", True)'
    assert_output "created /shell
written /shell
created /new
deleted /new
written /shell
deleted /shell"
}

@test "a recursive watch does not list a directory that may only be searched" {
    cd "$ROOT_A/zk"
    mkdir -m 711 unlisted
    mkdir unlisted/known
    run -0 scenario hears 'mkdir unlisted/secret unlisted/secret/deeper unlisted/known/new' \
        'add_watch("/", True)' 'add_watch("/unlisted", True)' 'add_watch("/unlisted/known", True)'
    assert_output 'created /unlisted/known/new'
}

@test "a one-shot watch is not lost to a mode that is closed for a moment" {
    cd "$ROOT_A/zk"
    run -0 scenario hears 'umask 077; echo 1 >installed; chmod 644 installed' \
        'exists("/installed", True)'
    assert_output 'created /installed'
    mkdir moment
    echo 1 >moment/f
    run -0 scenario hears 'chmod 700 moment; echo 2 >moment/f; chmod 755 moment; rm moment/f' \
        'get("/moment/f", True)'
    assert_output 'deleted /moment/f'
}

@test "a watch that was away learns that another client's node was renamed onto its own" {
    zk 'create("/next", b"new")' 'create("/current", b"old")'
    settle
    run -0 scenario missed "mv $ROOT_A/zk/next $ROOT_A/zk/current" /current
    assert_output 'written /current'
}

@test "a client deletes a mount's node only where any other user could" {
    cd "$ROOT_A/zk"
    echo kept >kept
    mkdir -m 777 common
    mkdir common/with-data
    touch common/f
    echo kept >common/with-data/@data
    run -0 zk 'sync()' 'delete("/kept")' 'delete("/common/with-data")' 'delete("/common/f")' \
        'children("/common")'
    assert_output $'error -102\nerror -102\n'"['with-data']"
}

@test "a closed ACL hides the mounts' nodes below it from exists and from counts" {
    zk 'create("/outer")' 'create("/outer/shut", acl=[(16, "world", "anyone")])'
    settle
    mkdir -p "$ROOT_A/zk/outer/shut/d/inner"
    run -0 zk 'sync()' 'exists("/outer/shut/d")' 'exists("/outer/shut/d/inner")' \
        'exists("/outer/shut/d/none")' 'count_below("/outer")'
    assert_output $'error -102\nerror -102\nerror -102\n2'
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
