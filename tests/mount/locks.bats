#!/usr/bin/env bats
# flock(2) across the cluster.

load ../helpers

setup_file() {
    cluster_up
}

@test "an exclusive lock excludes every other, on any mount" {
    join_lock_queue "$A/lock" holder
    eventually has granted holder
    for mount in "$A" "$B"; do
        run -1 flock -n "$mount/lock" true
        run -1 flock -n -s "$mount/lock" true
    done
    touch holder.done
    flock -w 10 "$B/lock" true
}

@test "shared locks admit each other, and no writer" {
    join_lock_queue -s "$A/lock" one
    join_lock_queue -s "$B/lock" two
    eventually has_lines granted 2
    run -1 flock -n "$C/lock" true
}

@test "grants are first come, first served: a reader does not pass a waiting writer" {
    join_lock_queue -s "$A/lock" 1
    join_lock_queue "$B/lock" 2
    join_lock_queue -s "$C/lock" 3
    join_lock_queue "$A/lock" 4
    join_lock_queue "$B/lock" 5
    for turn in 1 2 3 4 5; do
        eventually has granted "$(seq $turn)"
        touch $turn.done
    done
    wait_for "${BACKGROUND_PIDS[@]}"
}

context_switches() {
    grep voluntary "/proc/$1/status"
}

@test "a hand-off wakes only the next waiter" {
    join_lock_queue "$A/lock" first
    join_lock_queue "$B/lock" second
    join_lock_queue "$B/lock" third
    before=$(context_switches $!)
    touch first.done
    eventually has granted $'first\nsecond'
    assert_equal "$(context_switches $!)" "$before"
}

@test "a waiter that times out or is killed leaves the queue" {
    join_lock_queue "$A/lock" holder
    run -1 flock -w 0.2 "$B/lock" true
    join_lock_queue "$B/lock" killed
    killed=$!
    join_lock_queue "$C/lock" last
    kill -KILL $killed
    touch holder.done
    eventually has granted $'holder\nlast'
}

@test "a lock lasts until its last descriptor closes, or it is unlocked" {
    exec 5>"$A/lock"
    flock 5
    exec 6>&5 5>&-
    run -1 flock -n "$B/lock" true
    flock -u 6
    flock -n "$B/lock" true
    flock 6
    exec 6>&-
    flock -w 10 "$B/lock" true
}

@test "a lock can be taken again at once, after its holder has exited" {
    bash -c 'for i in {1..50}; do flock -n "$0" true || exit; done' "$A/lock"
}

@test "a lock changes between shared and exclusive" {
    start_calls open "$A/lock" rdonly,creat flock shared pause flock exclusive pause flock shared pause
    flock -n -s "$B/lock" true
    advance_calls $!
    run -1 flock -n -s "$B/lock" true
    advance_calls $!
    flock -n -s "$B/lock" true
}

@test "a lock belongs to the file, not to its name" {
    join_lock_queue "$A/lock" holder
    mv "$A/lock" "$A/renamed"
    settle
    run -1 flock -n "$B/renamed" true
    flock -n "$B/lock" true
    start_calls open "$B/renamed" rdonly pause flock exclusive,nowait
    sync "$B" # Until then B cannot know that the file was still there when it was opened.
    rm "$A/renamed"
    finish_calls $! && fail "a removed file's lock was granted twice"
    assert_holds said 'flock: EAGAIN'
}

@test "hosts that race to create a lock file lock one node" {
    start_calls open "$A/lock" rdonly,creat pause flock exclusive,nowait
    late=$!
    join_lock_queue "$B/lock" holder
    finish_calls $late && fail "both hold the lock"
    assert_holds said 'flock: EAGAIN'
}

@test "locking leaves a file's content alone" {
    echo kept >"$A/f"
    flock "$B/f" true
    settle
    assert_holds "$A/f" kept
    assert_equal "$(attribute "$A/f" version)" 0
}

@test "a file that this host removes after opening it can still be locked" {
    : >"$A/lock"
    exec 5<"$A/lock"
    rm "$A/lock"
    flock -n 5
}

@test "the lock attribute names holders and waiters" {
    join_lock_queue "$A/lock" holder
    holder=$!
    join_lock_queue "$B/lock" waiter
    settle
    run attribute "$C/lock" lock
    assert_line --index 0 --regexp "$HOSTNAME.*$holder"
    assert_line --index 1 --regexp "$HOSTNAME.*$!"
}

@test "each grant has a higher fencing token" {
    previous=0
    for mount in "$A" "$B" "$C" "$A"; do
        fence=$(flock "$mount/lock" getfattr --absolute-names --only-values -n user.coord.fence "$mount/lock")
        ((fence > previous))
        previous=$fence
    done
}

count_under_lock() {
    for _ in {1..40}; do
        flock "$1/lock" sh -c 'read -r n <"$0" && echo $((n + 1)) >"$0"' "$1/counter"
    done
}

start_six_counters() {
    local mount
    echo 0 >"$A/counter"
    for mount in "$A" "$B" "$C" "$A" "$B" "$C"; do background count_under_lock "$mount"; done
}

@test "six loops on three mounts count to the exact total" {
    start_six_counters
    wait_for "${BACKGROUND_PIDS[@]}"
    settle
    assert_holds "$B/counter" 240
}

@test "they do so while the leader is killed" {
    leader=$(cluster leader)
    start_six_counters
    eventually eval '(($(<"$A/counter") > 10))'
    cluster kill "$leader"
    wait_for "${BACKGROUND_PIDS[@]}"
    settle
    assert_holds "$B/counter" 240
}

@test "what a holder wrote through its locked descriptor is seen by the next" {
    echo 0 >"$A/f"
    start_calls open "$A/f" rdwr flock exclusive write 1 pause flock unlock pause
    holder=$!
    background calls open "$B/f" rdonly flock exclusive read 1 >seen
    eventually is_in_lock_queue "$B/f" $!
    advance_calls $holder
    wait $!
    assert_holds seen 1
}

@test "holders and waiters keep their places across a leader failover" {
    join_lock_queue "$A/lock" 1
    join_lock_queue "$B/lock" 2
    join_lock_queue "$C/lock" 3
    kill_leader
    settle
    assert_holds granted 1
    touch {1,2,3}.done
    wait_for "${BACKGROUND_PIDS[@]}"
    assert_holds granted "$(seq 3)"
}
