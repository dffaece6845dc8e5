#!/usr/bin/env bats
# A holder that loses its lock is stopped before the next one starts.

load ../helpers

setup_file() {
    cluster_up --netns
}

# Holds A's lock with a process, $!, that ignores SIGTERM but notes it, and whose child notes the
# time until it is killed. flock(1) itself has long exited.
start_stubborn_holder() {
    background bash -c 'exec 5>"$0"; flock 5; trap "touch terminated" TERM
                        (trap "" TERM; while :; do echo $EPOCHREALTIME >>times; sleep 0.01; done) &
                        while :; do wait; done' "$A/lock"
    eventually test -s times
}

# Takes the lock on B, and checks that the first holder had stopped by then.
assert_succession() {
    local started
    started=$(flock -w 20 "$B/lock" date +%s.%6N)
    eventually eval "! pgrep --pgroup $1 >/dev/null"
    [[ $(tail -n 1 times) < $started ]] || fail "the holder ran at $(tail -n 1 times), after $started"
}

@test "a holder that is cut off gets SIGTERM, then SIGKILL, before its successor starts" {
    remount m1 session_timeout=3
    start_stubborn_holder
    cluster cut m1
    assert_succession $!
    [[ -e terminated ]]
}

@test "so does one whose mount daemon is killed" {
    remount m1 session_timeout=3
    start_stubborn_holder
    cluster kill m1
    assert_succession $!
}

@test "so does one that talks only to a deposed leader" {
    remount m1 session_timeout=3
    leader=$(cluster leader)
    mapfile -t followers < <(cluster followers)
    start_stubborn_holder
    cluster cut m1 "${followers[@]}"
    cluster cut "$leader" "${followers[@]}" m2
    assert_succession $!
}

@test "a process that has the file open but holds no lock is left alone" {
    remount m1 session_timeout=2
    start_stubborn_holder
    holder=$!
    background sleep 600 <"$A/lock"
    cluster cut m1
    assert_succession $holder
    run ! has_ended $!
}

@test "lock_loss=ignore leaves the holder running" {
    remount m1 session_timeout=1,lock_loss=ignore
    join_lock_queue "$A/lock" holder
    cluster cut m1
    flock -w 20 "$B/lock" true
    run ! has_ended $!
}

@test "a paused host ends its holders on waking, and their writes are not carried over" {
    remount m1 session_timeout=2
    echo 0 >"$A/counter"
    background flock "$A/lock" calls open "$A/counter" wronly,trunc write stale pause close
    holder=$!
    eventually pgrep --pgroup $holder --runstates T
    cluster kill -STOP m1
    kill -CONT -- -$holder
    flock -w 20 "$B/lock" sh -c 'echo successor >"$0"' "$B/counter"
    cluster kill -CONT m1
    eventually has_ended $holder
    eventually put "$A/after" x
    settle
    assert_holds "$C/counter" successor
}

@test "a holder whose session an administrator ends is stopped" {
    join_lock_queue "$A/lock" holder
    expire_session "$A"
    eventually has_ended $!
    flock -w 10 "$B/lock" true
}

@test "a waiter whose session ends is never told that it holds the lock" {
    join_lock_queue "$A/lock" holder
    join_lock_queue "$B/lock" expired
    expired=$!
    join_lock_queue "$C/lock" next
    expire_session "$B"
    touch holder.done
    eventually has granted $'holder\nnext'
    wait $expired && fail "flock succeeded"
    assert_holds granted $'holder\nnext'
}

@test "a holder is stopped in time although a bystander has the file open thousands of times" {
    remount m1 session_timeout=3
    : >"$A/lock"
    background python3 -c 'import os, resource, signal, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
fd = os.open(sys.argv[1], os.O_RDONLY)
copies = [os.dup(fd) for _ in range(4000)]
signal.raise_signal(signal.SIGSTOP)' "$A/lock"
    eventually is_paused $!
    start_stubborn_holder
    cluster cut m1
    assert_succession $!
}

@test "a holder whose first thread has exited is stopped too" {
    remount m1 session_timeout=3
    background python3 -c 'import ctypes, fcntl, os, sys, threading, time
def note_times() -> None:
    while True:
        with open("times", "a") as times:
            print(f"{time.time():.6f}", file=times)
        time.sleep(0.01)
fcntl.flock(os.open(sys.argv[1], os.O_RDONLY | os.O_CREAT), fcntl.LOCK_EX)
threading.Thread(target=note_times).start()
ctypes.CDLL(None).pthread_exit(None)' "$A/lock"
    eventually test -s times
    cluster cut m1
    assert_succession $!
}

@test "a waiter that heard neither its answer nor its grant gets the lock once it is back" {
    join_lock_queue "$A/lock" holder
    settle
    start_calls open "$B/lock" rdonly pause flock exclusive
    waiter=$!
    cluster deafen m2
    kill -CONT $waiter
    eventually is_in_lock_queue "$A/lock" $waiter
    touch holder.done
    eventually eval "attribute '$A/lock' lock | grep -q 'holder .*pid=$waiter '"
    eventually status_is "$B" state suspended
    cluster heal
    eventually has_ended $waiter
    wait $waiter
}
