#!/usr/bin/env bats
# No acknowledged write is lost or repeated, whatever happens to the servers.

load ../helpers

setup_file() {
    cluster_up
}

# Appends and enqueues numbers until the local file `stop` exists, and notes the last one.
write_numbers() {
    local n=0
    until [[ -e stop ]]; do
        n=$((n + 1))
        echo "$2 $n" >>"$1/log"
        echo "$2 $n" >"$1/@sequential/job-"
        echo $n >"$2.acknowledged"
    done
}

start_load() {
    local mount
    touch "$A/log"
    for mount in A B C; do background write_numbers "${!mount}" $mount; done
    await_progress
}

await_progress() {
    local before
    before=$(wc -l <"$A/log")
    eventually has_lines "$A/log" $((before + 60))
}

# A new mount has nothing cached, so what it shows is what the servers kept.
assert_each_write_once() {
    local mount
    touch stop
    wait_for "${BACKGROUND_PIDS[@]}"
    for mount in A B C; do seq --format "$mount %.0f" "$(<$mount.acknowledged)"; done >expected
    remount m3 rw
    sort --stable --key=1,1 "$C/log" | diff expected -
    cat "$C"/job-* | sort --stable --key=1,1 | diff expected -
}

@test "kill -9 of the leader under load" {
    start_load
    for _ in 1 2 3; do
        kill_leader
        await_progress
        cluster start
    done
    assert_each_write_once
}

@test "kill -9 of all servers at once under load" {
    start_load
    for _ in 1 2; do
        cluster kill s1 s2 s3
        cluster start
        await_progress
    done
    assert_each_write_once
}

@test "a leader that freezes under load, and wakes after its successor has taken over" {
    start_load
    leader=$(cluster leader)
    cluster kill -STOP "$leader"
    await_progress
    cluster kill -CONT "$leader"
    await_progress
    assert_each_write_once
}

@test "a write waits for a majority's disks" {
    for server in s1 s2; do
        background strace --follow-forks --attach "$(cluster pid $server)" --output /dev/null \
            --trace fsync,fdatasync --inject fsync,fdatasync:delay_exit=300ms 2>$server.strace
        eventually grep -q attached $server.strace
    done
    started=$(now_ms)
    put "$A/f" x
    (($(now_ms) - started >= 300))
}
