#!/usr/bin/env bats
# Servers join and leave a running cluster.

load ../helpers
load steady-load

# member add|remove ARG... asks through the servers in $SERVERS.
member() {
    coordd member "$1" "$SERVERS" "${@:2}" --insecure
}

# Prints ID=HOST:PORT,... for the servers with those ids.
members() {
    local id list=''
    for id; do list+=,$id=127.0.0.1:$((7100 + 10 * id)); done
    echo "${list#,}"
}

# Makes those ids the servers that verbs ask, and waits until all of them serve.
await_members() {
    SERVERS=$(members "$@" | sed 's/[0-9]*=//g')
    eventually admin status
}

# join NEW PRESENT...
join() {
    cluster start "s$1" --cluster "$(members "$@")"
    member add "$(members "$1")"
    await_members "$@"
}

# leave OLD REMAINING...
leave() {
    local pid
    pid=$(cluster pid "s$1")
    member remove "$1"
    eventually has_ended "$pid"
    await_members "${@:2}"
    await_steady_load
}

@test "under load, three servers become five, and then every original is replaced" {
    cluster_up --mount-options session_timeout=3
    start_steady_load
    join 4 1 2 3
    join 5 1 2 3 4
    leave 1 2 3 4 5
    join 6 2 3 4 5
    leave 2 3 4 5 6
    join 7 3 4 5 6
    leave 3 4 5 6 7
    join 8 4 5 6 7
    cluster kill s4 s5 # Only a quorum with the newest members is left.
    assert_load_was_steady
}

@test "an observer serves without a vote, and the list outlasts the flags" {
    cluster_up --mounts 0
    member add "$(members 4)" --observer
    cluster start s4 --cluster "$(members 1 2 3 4)"
    await_members 1 2 3 4
    cluster stop s1 s2 s3
    for server in s1 s2; do cluster start $server; done
    await_members 1 2 4
    run -0 eventually admin status
    assert_line --regexp '^id=4 .* role=observer'
}

@test "a change that is unsafe or makes no sense is refused with the reason" {
    cluster_up --mounts 0
    mapfile -t followers < <(cluster followers)
    cluster kill "${followers[0]}"
    assert_refuses 'quorum' member remove "${followers[1]#s}"
    assert_refuses 'address|id' member add 1=127.0.0.1:7990
    assert_refuses 'not ID=HOST:PORT' member add 127.0.0.1:7990
    member remove "${followers[0]#s}"
    leader=$(cluster leader)
    SERVERS=$(cluster address "$leader") member remove "${leader#s}" # It names only itself.
}
