#!/usr/bin/env bats
# `make test-upgrade`: servers go from the last release to this one, under load through old mounts.

load ../../helpers
load ../steady-load

OLD=$PROJECT/${OLD_BIN:?}

# restart SERVER BIN [wipe] waits, as the manual does, until all servers serve again.
restart() {
    cluster stop "$1"
    [[ ! ${3:-} ]] || rm -r "${CLUSTER_DIR:?}/$1"
    COORD_BIN=$2 cluster start "$1"
    eventually admin status
    await_steady_load
}

refill() {
    : >"$CLUSTER_DIR/$1.log"
    restart "$1" "$2" wipe
    grep -q 'installed a snapshot' "$CLUSTER_DIR/$1.log"
}

# Prints RULES/SPEAKS for each server.
versions_of_servers() {
    admin status 2>/dev/null | sed 's|.* rules=\([0-9]*\) speaks=\([0-9]*\).*|\1/\2|' | xargs
}

servers_are() {
    [[ $(versions_of_servers) == "$1" ]]
}

# So that the log no longer reaches back to its start.
outgrow_the_log() {
    local n
    for n in {1..24}; do head -c 1000000 /dev/urandom >"$A/large$((n % 3))"; done
}

old_admin() {
    "$OLD/coordd" "$1" "$SERVERS" "${@:2}" --insecure
}

# hold_lock MOUNT NAME [OPTION...] leaves its fence in NAME.fence, and once NAME.done exists checks
# that the servers still take that fence for a holder's.
hold_lock() {
    background "$OLD/coord" lock "${@:3}" "$1/lock" -- sh -c '
        echo "$COORD_FENCE" >"$1.fence"
        until [ -e "$1.done" ]; do sleep 0.02; done
        echo "check $2/lock fence $COORD_FENCE" | "$0" txn' "$OLD/coord" "$2" "$1"
    eventually is_in_lock_queue "$A/lock" $!
}

@test "a rolling upgrade fails no write, and the rules rise only after the last server" {
    COORD_BIN=$OLD cluster_up
    start_steady_load
    touch "$A/lock"
    settle
    hold_lock "$A" before && holders=($!)
    hold_lock "$B" first --shared && holders+=($!)
    hold_lock "$C" second --shared && holders+=($!)
    outgrow_the_log
    servers_are '1/1 1/1 1/1'

    refill s1 "$COORD_BIN" # From an old leader.
    restart s2 "$COORD_BIN"
    refill s3 "$OLD" # From a new one.
    outgrow_the_log
    restart s2 "$OLD" # Until the raise, a server can go back.
    restart s2 "$COORD_BIN"
    old_admin backup old-backup
    admin backup mixed-backup
    "$OLD/coordd" restore mixed-backup --data restored-by-old
    servers_are '1/2 1/2 1/1'

    cluster stop s3
    await_steady_load
    servers_are '1/2 1/2 0/0'
    restart s3 "$COORD_BIN"
    eventually servers_are '2/2 2/2 2/2'

    touch before.done
    eventually test -s first.fence -a -s second.fence
    (($(<before.fence) < $(<first.fence) && $(<first.fence) < $(<second.fence)))
    touch first.done second.done
    wait_for "${holders[@]}"

    old_admin status
    old_admin sessions
    assert_refuses 'too old .* upgrade it' old_admin backup too-late
    coordd restore old-backup --data restored-by-new
    refill s1 "$COORD_BIN"
    assert_load_was_steady
    run ! grep -E 'differs|broke the protocol|damaged' "$CLUSTER_DIR"/s?.log
}

@test "an old server gets no place in an upgraded cluster, and harms nothing" {
    cluster_up --servers 1 --mounts 1
    COORD_BIN=$OLD cluster start s2 --cluster 1=127.0.0.1:7110,2=127.0.0.1:7120
    coordd member add "$SERVERS" 2=127.0.0.1:7120 --insecure 2>>"$CLUSTER_DIR/s1.log" || :
    eventually grep -q "older than the cluster's rules: upgrade it" "$CLUSTER_DIR/s1.log"
    put "$A/f" written

    cluster stop s2
    cluster start s2 --cluster 1=127.0.0.1:7110,2=127.0.0.1:7120
    coordd member add "$SERVERS" 2=127.0.0.1:7120 --insecure
    SERVERS+=,127.0.0.1:7120
    eventually servers_are '2/2 2/2'
}
