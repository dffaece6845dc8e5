# coord lock, elect and leader, and how a command is run under them.

load coord

setup_file() {
    cluster_up
}

# Starts a party that joins the queue of $A/l as its COUNTth user: queue_up COUNT NAME ARG...
queue_up() {
    start_party "${@:2}"
    eventually lock_has_users "$A/l" "$1"
}

# Starts a candidate on each mount in turn, and waits until it has its place.
stand() {
    local name mounts=("$A" "$B" "$C") count=0
    for name; do
        start_party "$name" elect "${mounts[count++ % 3]}/e" "$name"
        coord wait --timeout 20 --count "$count" "$A/e"
    done
}

@test "a command keeps its status, environment, input and arguments" {
    run -42 coord lock "$A/x/y/l" sh -c 'exit 42'
    run -138 coord lock "$A/l" -- sh -c 'kill -USR1 $$'
    run -127 coord lock "$A/l" -- ./missing
    run -126 coord lock "$A/l" -- /dev/null
    COORD_X=1 run -0 coord lock "$A/l" env
    assert_line COORD_X=1
    assert_line --regexp '^COORD_FENCE=[1-9][0-9]*$'
    run -0 coord lock "$A/l" -- sh -c 'cat; echo "$@"' - -q -- 'a  b' <<<input
    assert_output $'input\n-q -- a  b'
}

@test "a lock is granted in order, with rising fences, through a failover" {
    queue_up 1 a lock "$A/l"
    queue_up 2 b lock "$B/l"
    queue_up 3 c lock "$C/l"
    kill_leader
    run -1 flock -n "$B/l" true
    for name in a b c; do enters $name && let_out $name; done
    ends 0 a b c
    log_is 'a in' 'a out' 'b in' 'b out' 'c in' 'c out'
    cat a.fence b.fence c.fence | sort -nuc
}

@test "a waiter that times out, is interrupted or is killed leaves the queue" {
    queue_up 1 a lock "$A/l"
    run -1 coord lock -n "$B/l" -- touch ran
    assert_output "coord: $B/l: held by another"
    run -75 coord lock --timeout 0.1 -E 75 "$B/l" -- touch ran
    eventually lock_has_users "$A/l" 1
    queue_up 2 interrupted lock "$B/l"
    queue_up 3 killed lock "$C/l"
    queue_up 4 last lock "$B/l"
    enters a
    signal INT interrupted
    ends 130 interrupted
    kill_9 killed
    eventually lock_has_users "$A/l" 2
    kill_9 a
    enters last
    log_is 'a in' 'last in'
    [[ ! -e ran ]]
}

@test "a signal that the command handles is passed on, and leaves coord running" {
    start a lock --timeout 600 "$A/l" -- bash -c '
        for name in USR1 ALRM PWR RTMIN+3; do trap "echo $name >>log" $name; done
        echo a in >>log
        while :; do sleep 0.02; done'
    enters a
    for name in USR1 ALRM PWR RTMIN+3; do
        signal $name a
        eventually grep -qx $name log
    done
    signal TERM a
    ends 143 a
}

@test "a signal reaches the whole group, which ends before the lock is released" {
    for name in HUP QUIT TERM; do
        start a lock "$A/l" -- sh -c '
            sh -c "trap \"sleep 0.1; echo child >>log; exit\" TERM HUP; touch ready; while :; do sleep 1; done" &
            wait'
        eventually rm ready 2>/dev/null
        start b lock "$B/l" -- sh -c 'echo next >>log'
        eventually lock_has_users "$A/l" 2
        signal $name a
        ends $((128 + $(kill -l $name))) a
        ends 0 b
        assert_equal "$(uniq log)" $'child\nnext'
        rm log
    done
}

@test "killing coord kills the whole group, also what has closed the lock" {
    start a lock "$A/l" -- bash -c '
        (for fd in {3..20}; do exec {fd}>&-; done; echo $BASHPID >a.pid; exec sleep 99); :'
    eventually test -s a.pid
    kill_9 a
    coord lock --timeout 20 "$B/l" -- true
}

# Starts a daemon that ignores SIGTERM, and has neither the lock's descriptor nor a living parent.
DAEMONISE='(setsid bash -c "for fd in {3..20}; do exec {fd}>&-; done; trap \"\" TERM
    echo \$\$ >daemon.pid; exec sleep 99" &); echo $PPID >parent.pid; exec sleep 99'

@test "a daemon has gone before the next holder starts, however its job lost the lock" {
    for fate in killed group-killed parent-killed deposed; do
        rm -f daemon.pid parent.pid
        start a elect "$A/e" a -- sh -c "$DAEMONISE"
        eventually test -s daemon.pid -a -s parent.pid
        start b elect "$B/e" b -- sh -c 'test ! -e "/proc/$(cat daemon.pid)"'
        waits b
        case $fate in
        killed) signal KILL a ;;
        group-killed) kill -KILL -- "-${PID[a]}" ;;
        parent-killed) kill -KILL "$(<parent.pid)" ;;
        deposed) set -- "$C"/e/* && rm "$1" ;;
        esac
        ends 0 b
    done
}

@test "with --rejoin a leader stands again after each loss, until its command ends by itself" {
    start_party a elect --rejoin "$A/e" a
    enters a
    start_party b elect "$B/e" b
    waits b
    set -- "$C"/e/*
    rm "$1"
    enters b
    coord wait --count 2 --timeout 20 "$C/e"
    let_out b
    eventually has_lines log 4
    fence=$(<a.fence)
    expire_session "$ROOT_A"
    eventually has_lines log 5
    (($(<a.fence) > fence))
    let_out a 7
    ends 7 a
    log_is 'a in' 'b in' 'b out' 'a in' 'a in' 'a out'

    start_party c elect --rejoin "$A/e" c
    enters c
    signal TERM c
    ends 143 c
    lists "$A/e"
    run -127 coord elect --rejoin "$A/e" d -- ./missing
}

@test "a semaphore refuses a caller who disagrees about its slots, until it is idle" {
    start_party a lock --slots 2 "$A/l"
    enters a
    run -2 coord lock --slots 5 "$B/l" -- touch ran
    assert_output "coord: $B/l: its users have --slots 2, not 5"
    [[ ! -e ran ]]
    let_out a
    ends 0 a
    coord lock --slots 5 "$B/l" -- true
}

@test "a daemon that the command leaves behind lives on, without the claim" {
    for claim in "lock $A/l" "elect $A/e me"; do
        # shellcheck disable=SC2086
        coord $claim -- sh -c 'sleep 99 & echo $! >daemon' 3>&- 4>&-
        # shellcheck disable=SC2086
        coord $claim --timeout 20 -- true
        kill "$(<daemon)"
    done
}

@test "the command can read the terminal, and its caller gets it back" {
    run -0 script -qec "sh -c 'coord lock $A/l -- sh -c \"read a; echo got \\\$a\"; read b; echo then \$b'" \
        /dev/null <<<$'one\ntwo'
    assert_output --partial 'got one'
    assert_output --partial 'then two'
    run -0 script -qec "coord elect --rejoin $A/e me -- sh -c 'read a; echo got \$a'" /dev/null <<<one
    assert_output --partial 'got one'
}

@test "a waiter locks the file that has the name, if that was replaced" {
    queue_up 1 a lock "$A/l"
    queue_up 2 b lock "$B/l"
    enters a
    settle
    rm "$C/l"
    settle
    queue_up 1 c lock "$C/l"
    enters c
    let_out a
    eventually lock_has_users "$A/l" 2
    let_out c
    enters b
    log_is 'a in' 'c in' 'a out' 'c out' 'b in'
}

@test "a lock is had, and parents are made, while another host keeps replacing the file and its path" {
    mkdir "$A/v1" "$A/v2"
    ln -s v1 "$A/current"
    settle
    background python3 -c 'import itertools, os, sys
os.chdir(sys.argv[1])
for release in itertools.cycle(["v1", "v2"]):
    os.symlink(release, "next")
    os.rename("next", "current")
    open("new", "w").close()
    os.rename("new", release + "/l")' "$A"
    take_often() {
        for i in {1..25}; do
            coord lock --timeout 20 "$1" "$B/current/l" -- coord create -p "$B/current/$1$i/x/f" >/dev/null || return
        done
    }
    untraced take_often --quiet
    untraced take_often --shared
}

@test "readers share, and do not overtake a waiting writer" {
    queue_up 1 r1 lock --shared "$A/l"
    queue_up 2 r2 lock --shared "$B/l"
    enters r1 r2
    queue_up 3 w lock "$C/l"
    queue_up 4 r3 lock --shared "$A/l"
    run -1 coord lock --shared --timeout 0.1 "$B/l" -- true
    kill_9 r1
    kill_leader
    let_out r2
    enters w
    kill_9 w
    enters r3
    assert_equal "$(tail -n 3 log)" $'r2 out\nw in\nr3 in'
}

@test "a semaphore lets N in, in order, whoever dies" {
    mounts=("$A" "$B" "$C") count=0
    for name in a b c d e f; do
        start_party $name lock --slots 2 "${mounts[count++ % 3]}/l"
        coord wait --timeout 20 --count $count "$A/l.slots"
    done
    enters a b
    run -1 coord lock --slots 2 -n "$B/l" -- true
    run -1 coord lock --slots 2 --timeout 0.1 "$B/l" -- true
    run -1 coord lock -n "$B/l" -- true
    kill_9 d
    waits c e f
    kill_9 a
    enters c
    kill_leader
    waits e f
    let_out c
    enters e
    signal TERM f
    let_out b && let_out e
    ends 0 b c e
    eventually lists "$A/l.slots"
}

@test "a stale fence is refused" {
    coord create "$A/value" 0
    write() { coord txn <<<"check $C/$1 fence $(<"$2.fence")"$'\n'"set $C/value $2"; }
    queue_up 1 a lock "$A/l"
    queue_up 2 b lock "$B/l"
    stand x y
    enters a x
    settle
    write l a
    write e x
    let_out a && let_out x
    enters b y
    write l b
    write e y
    run -1 write l a
    assert_output "coord: line 1: $C/l: fence $(<a.fence) is not a holder's"
    run -1 write e x
    has "$C/value" y
}

@test "candidates lead in turn, with rising fences, through a failover" {
    run -1 coord leader "$A/e"
    assert_output "coord: $A/e: no leader"
    start asker leader --timeout 60 "$C/e"
    waits asker
    stand a b c
    ends 0 asker
    has asker.out a
    kill_leader
    waits b c
    for name in a b c; do
        enters $name
        sync "$B"
        assert_equal "$(coord leader "$B/e")" $name
        let_out $name 7
    done
    ends 7 a b c
    log_is 'a in' 'a out' 'b in' 'b out' 'c in' 'c out'
    cat a.fence b.fence c.fence | sort -nuc
    lists "$C/e"
    touch "$C/e/other"
    run -4 coord leader -q -E 4 "$C/e"
    assert_output ''
    start asker leader --timeout 60 "$C/e"
    waits asker
    rm "$C/e/other"
    start_party d elect "$A/e" d
    ends 0 asker
    has asker.out d
}

@test "a candidate whose predecessor dies while waiting has not won" {
    stand a b c d
    enters a
    kill_9 c
    signal TERM b
    eventually eval "[[ \$(ls '$A/e' | wc -l) == 2 ]]"
    waits d
    run -1 coord elect --timeout 0.1 "$B/e" late -- touch ran
    kill_9 a
    enters d
    log_is 'a in' 'd in'
    [[ ! -e ran ]]
}

@test "removing the leader's entry deposes it, and the next waits until it has stopped" {
    start a elect "$A/e" a -- sh -c '
        trap "echo a warned >>log" TERM
        echo $$ >a.pid && echo a in >>log
        while :; do sleep 99 & wait; done'
    enters a
    start b elect "$B/e" b -- sh -c 'test ! -e "/proc/$(cat a.pid)" && echo b in >>log'
    waits b
    set -- "$C"/e/*
    rm "$1"
    ends 1 a
    ends 0 b
    log_is 'a in' 'a warned' 'b in'
}

@test "a candidate that comes after the leader was deposed also waits until it has stopped" {
    start_party a elect "$A/e" a
    enters a
    signal STOP a
    rm "$A"/e/*
    run -1 coord elect --timeout 0.1 "$B/e" hasty -- touch ran
    start_party b elect "$B/e" b
    eventually lock_has_users "$A/e/@data" 2
    log_is 'a in'
    signal CONT a
    enters b
    has_ended "$(<a.pid)"
    [[ ! -e ran ]]
    run -1 coord txn <<<"check $C/e fence $(<a.fence)"
    coord txn <<<"check $C/e fence $(<b.fence)"
}

@test "removing a slot or an election's directory ends its holder, whose fence is then refused" {
    stubborn='trap "" TERM; echo $$ >$0.pid; echo $COORD_FENCE >$0.fence; echo $0 in >>log; exec sleep 99'
    start slot lock --slots 1 "$A/l" -- sh -c "$stubborn" slot
    start leader elect "$A/e" old -- sh -c "$stubborn" leader
    enters slot leader
    settle
    rm -r "$B"/l.slots/* "$B/e"
    start_party next-slot lock --slots 1 "$B/l"
    start_party next-leader elect "$B/e" new
    enters next-slot next-leader
    run -1 coord txn <<<"check $B/e fence $(<leader.fence)"
    ends 1 slot leader
    has_ended "$(<slot.pid)"
    has_ended "$(<leader.pid)"
    eventually lock_has_users "$B/l" 1
    run -1 coord txn <<<"check $B/l fence $(<slot.fence)"
}

@test "renaming an election's directory starts a new one, where the old leader's fence is refused" {
    start_party old elect "$A/e" old
    enters old
    start_party heir elect "$C/e" heir
    waits heir
    mv "$A/e" "$A/moved"
    settle
    start_party new elect "$B/e" new
    enters new
    run -1 coord txn <<<"check $B/e fence $(<old.fence)"
    let_out old
    ends 0 old
    enters heir
}

@test "an expiry ends a holder's whole group, and fails a waiter without running its command" {
    start a lock "$A/l" -- sh -c 'trap "" TERM; sleep 99 & echo $! >a.pid; wait'
    eventually test -s a.pid
    queue_up 2 b lock "$B/l"
    start_party slot lock --slots 1 "$B/l"
    eventually lock_has_users "$A/l" 3
    expire_session "$ROOT_B"
    ends 3 b slot
    expire_session "$ROOT_A"
    eventually has_ended "$(<a.pid)"
    eventually has_ended "${PID[a]}"
    [[ ! -e log ]]
}

@test "an expiry ends a leader, and sends a waiting candidate to the back" {
    stand a b c
    enters a
    expire_session "$ROOT_B"
    coord wait --timeout 20 --count 3 "$B/e"
    expire_session "$ROOT_A"
    eventually has_ended "$(<a.pid)"
    enters c
    let_out c
    enters b
    log_is 'a in' 'c in' 'c out' 'b in'
}
