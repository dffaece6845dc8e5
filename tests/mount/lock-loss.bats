#!/usr/bin/env bats
# A holder that loses its lock is stopped before the next one starts.

load ../helpers
load lock-jobs

setup_file() {
    cluster_up --netns
}

teardown() {
    local file
    for file in ./*.pids; do
        [[ ! -e $file ]] || xargs kill -KILL <"$file" 2>/dev/null || :
    done
    common_teardown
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

# Starts every job of lock-jobs.bash on a lock of its own, and every bystander on a shared one.
start_everybody() {
    local name
    write_worker
    mapfile -t JOBS < <(compgen -A function job_)
    mapfile -t BYSTANDERS < <(compgen -A function bystander_)
    join_lock_queue --shared "$A/shared" sharer
    for name in "${JOBS[@]}"; do background "$name" "$A/$name" "$name"; done
    for name in "${BYSTANDERS[@]}"; do background "$name" "$A/shared" "$name"; done
    for name in "${JOBS[@]}" "${BYSTANDERS[@]}"; do eventually test -s "$name.times"; done
    settle
}

# Each bystander's beats after the last grant also show that a job would have had time for one.
assert_only_jobs_stop_in_time() {
    local name successors=()
    for name in "${JOBS[@]}"; do
        succeed "$name" "$B/$name" >"$name.granted" 3>&- &
        successors+=($!)
    done
    wait_for "${successors[@]}"
    for name in "${BYSTANDERS[@]}"; do
        eventually has_lines "$name.times" $(($(wc -l <"$name.times") + 2))
    done
    for name in "${JOBS[@]}"; do
        [[ $(tail -n 1 "$name.times") < $(<"$name.granted") ]] || fail "$name outlived its lock"
    done
}

guard_pid() {
    eventually pgrep --parent "$(cluster pid m1)" --exact coord-guard
}

# The guard keeps one epoll instance of its own, and one for each open file that it has identified.
guard_has_identified() {
    (($(find "/proc/$(guard_pid)/fd" -lname '*eventpoll*' | wc -l) > $1))
}

# One job's lock belongs to a process, and three shared locks belong to no job. One of those needs root.
guard_has_identified_all() {
    guard_has_identified $((${#JOBS[@]} - 1 + 2 + (EUID == 0)))
}

# The second child only calls execve, so if it sleeps, it is closing its descriptors there. On most
# kernels its `stat` and `wchan`, and so pgrep, block for as long as that lasts. Its `status` does not.
has_child_in_execve() {
    local children
    read -ra children <<<"$(<"/proc/$1/task/$1/children")"
    grep -qs '^State:.S' "/proc/${children[1]:-none}/status"
}

guard_wakeups() {
    awk '/^voluntary_ctxt_switches/ { print $2 }' "/proc/$(guard_pid)/status"
}

@test "on a host that is cut off every kind of job stops in time, and nothing else" {
    remount m1 session_timeout=3
    start_everybody
    cluster cut m1
    untraced assert_only_jobs_stop_in_time
    worker=$(<job_perl_grandchild.pids)
    eventually grep -q "stopped process $worker (worker) with SIGKILL, because the lock on .*job_perl_grandchild could not be renewed" \
        "$CLUSTER_DIR/m1.log"
}

@test "the same when the mount daemon is frozen" {
    remount m1 session_timeout=3
    start_everybody
    eventually guard_has_identified_all
    cluster kill -STOP m1
    untraced assert_only_jobs_stop_in_time
}

@test "the same when it is killed" {
    remount m1 session_timeout=3
    start_everybody
    eventually guard_has_identified_all
    cluster kill m1
    untraced assert_only_jobs_stop_in_time
}

@test "a holder gets SIGTERM and time to clean up, also from a guard that was killed and replaced" {
    remount m1 session_timeout=3
    start_stubborn_holder
    kill -KILL "$(guard_pid)"
    cluster cut m1
    assert_succession $!
    [[ -e terminated ]]
}

@test "a holder is stopped although its child is stuck in execve on a frozen mount" {
    remount m1 session_timeout=2
    write_worker
    background python3 -Sc 'import fcntl, os, signal, subprocess, sys
lock = os.open(sys.argv[1], os.O_RDWR | os.O_CREAT)
fcntl.flock(lock, fcntl.LOCK_EX)
subprocess.Popen(["./worker", "child"])
signal.raise_signal(signal.SIGSTOP)
subprocess.run("/bin/true", close_fds=False)' "$A/lock"
    eventually is_paused $!
    eventually test -s child.times
    eventually guard_has_identified 1
    cluster kill -STOP m1
    kill -CONT $!
    eventually has_child_in_execve $!
    started=$(flock -w 20 "$B/lock" date +%s.%6N)
    eventually has_ended "$(<child.pids)"
    [[ $(tail -n 1 child.times) < $started ]]
}

@test "the lock attribute names a live holder, after the locker and then the opener have exited" {
    background bash -c 'exec 9>"$0"; flock 9; sleep 600 & echo $! >heir; wait' "$A/lock"
    eventually test -s heir
    eventually is_in_lock_queue "$B/lock" $!
    kill -KILL $!
    eventually is_in_lock_queue "$B/lock" "$(<heir)"
}

@test "a guard sleeps while there is no lock, and is not woken by each short one" {
    remount m1 session_timeout=1
    eventually grep -q '^State:.S' "/proc/$(guard_pid)/status"
    before=$(guard_wakeups) began=$(now_ms)
    python3 -Sc 'import fcntl, sys
lock = open(sys.argv[1], "a")
for _ in range(300):
    fcntl.flock(lock, fcntl.LOCK_EX)
    fcntl.flock(lock, fcntl.LOCK_UN)' "$A/lock"
    (($(guard_wakeups) - before < 30 + ($(now_ms) - began) / 10))
    eventually eval 'before=$(guard_wakeups); sleep 1.1; (($(guard_wakeups) == before))'
}

@test "a holder that talks only to a deposed leader is stopped in time" {
    remount m1 session_timeout=3
    leader=$(cluster leader)
    mapfile -t followers < <(cluster followers)
    start_stubborn_holder
    cluster cut m1 "${followers[@]}"
    cluster cut "$leader" "${followers[@]}" m2
    assert_succession $!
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

@test "a lost lock costs only the drafts that were written under it" {
    remount m1 lock_loss=ignore
    touch "$A"/{released,outer,inner}
    report='flock "$0" echo report; : >"$1.wrote"; until [ -e go ]; do sleep 0.05 >/dev/null; done'
    background flock "$A/outer" bash -c "exec >\"\$2\"; $report" "$A/inner" holder "$A/holder"
    holder=$!
    background bash -c "exec >\"\$2\"; $report" "$A/released" bystander "$A/bystander"
    eventually test -e holder.wrote -a -e bystander.wrote
    flock "$B/released" flock "$B/inner" true
    expire_session "$A"
    eventually put "$A/after" x
    touch go
    wait $holder $!
    settle
    assert_holds "$B/bystander" report
    assert_lists "$B" after bystander inner outer released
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

@test "a holder is stopped in time among 200,000 descriptors, whose 600 owners are spared" {
    remount m1 session_timeout=2
    : >"$A/lock"
    background perl -MPOSIX -e 'open my $file, "<", $ARGV[0] or die;
        for my $n (1 .. 600) {
            next if fork // die;
            POSIX::dup($n <= 4 ? fileno $file : 0) for 1 .. ($n <= 200 ? 1000 : 0);
            syswrite STDOUT, "$$\n";
            sleep;
        }
        sleep' "$A/lock" >crowd
    crowd=$!
    eventually has_lines crowd 600
    start_stubborn_holder
    cluster cut m1
    assert_succession $!
    assert_equal "$(pgrep --count --pgroup $crowd --runstates S)" 601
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
