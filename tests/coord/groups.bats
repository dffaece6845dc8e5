# coord barrier, queue and vote.
# shellcheck disable=SC2317 # `untraced` calls the loops.

load coord

setup_file() {
    cluster_up
}

# Starts the parties A, B and C of a double barrier, and waits until all are inside.
all_inside() {
    local name
    for name in A B C; do start_party $name barrier --name "host-$name" "${!name}/b" 3; done
    enters A B C
}

# decide DECISION NAME...: those voters end by printing that.
decide() {
    local name
    ends "$([[ $1 == commit ]] && echo 0 || echo 1)" "${@:2}"
    for name in "${@:2}"; do assert_equal "$(<"$name.out")" "$1"; done
}

@test "a barrier waits for N living parties, through a failover" {
    start a barrier "$A/b" 3
    for signal in KILL INT; do
        start leaver barrier "$B/b" 3
        waits a leaver
        signal $signal leaver
        eventually eval "[[ \$(ls '$C/b' | wc -l) == 1 ]]"
    done
    run -1 coord barrier --timeout 0.1 "$C/b" 3
    start b barrier "$B/b" 3
    waits a b
    kill_leader
    waits a b
    coord barrier "$C/b" 3
    ends 0 a b
    eventually is_swept "$A/b"
}

@test "a party that is counted just as it times out has passed" {
    # Its first ioctl begins the removal of its entry.
    ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 background strace -o trace -e trace=ioctl \
        -e inject=ioctl:signal=STOP:when=1 coord barrier --timeout 0 "$A/b" 2
    tracer=$!
    eventually grep -qs 'stopped by SIGSTOP' trace
    coord barrier "$B/b" 2
    kill -CONT -- "-$tracer"
    wait $tracer
}

@test "party N+1 starts the next round, while the first is still inside" {
    all_inside
    start_party d barrier "$A/b" 3
    start_party e barrier "$B/b" 3
    waits d e
    start_party f barrier "$C/b" 3
    enters d e f
    for name in d e f; do let_out $name; done
    ends 0 d e f
    for name in A B C; do let_out $name; done
    ends 0 A B C
    eventually is_swept "$A/b"
}

@test "parties leave a double barrier together, through a failover" {
    all_inside
    let_out A && let_out B
    kill_leader
    waits_after_command A B
    let_out C
    ends 0 A B C
}

@test "a party that dies or fails inside is named by the rest, and the next round is clean" {
    for fate in killed fails killed-when-done; do
        rm -f log
        all_inside
        let_out A
        case $fate in
        killed) kill_9 B && reason=died ;;
        fails) let_out B 9 && ends 9 B && reason='failed with status 9' ;;
        *) let_out B && eventually eval "[[ \$(ls '$A/b' | grep -c done) == 2 ]]" && kill_9 B && reason=died ;;
        esac
        ends 1 A
        let_out C
        ends 1 C
        has A.err "coord: $A/b: host-B $reason"
        has C.err "coord: $C/b: host-B $reason"
    done
    coord barrier "$B/b" 1 -- true
    is_swept "$B/b"
}

@test "a party that times out while leaving fails the round for all" {
    start_party A barrier --name slow "$A/b" 2
    waits A
    run -1 coord barrier --timeout 0.3 "$B/b" 2 -- true
    assert_output "coord: $B/b: timed out waiting for slow"
    let_out A
    ends 1 A
}

@test "a party that is killed at any of its steps leaves the other an answer, or a place" {
    each_step() {
        for ((step = 1; ; step++)); do
            rm -f entered
            start a barrier --timeout 20 "$A/$step" 2 -- touch entered
            waits a
            kill_at_call ioctl "$step" barrier --name victim "$B/$step" 2 -- true || break
            eventually eval "! grep -qs victim '$B/$step'/party-*"
            compgen -G "$B/$step/round-*" || coord barrier "$B/$step" 2 -- true
            wait "${PID[a]}" || has a.err "coord: $A/$step: victim died"
            [[ -e entered ]]
        done
        ends 0 a
        ((step > 6))
    }
    untraced each_step
}

@test "a party whose session expires comes again" {
    start b barrier "$B/b" 2
    waits b
    expire_session "$B"
    coord barrier --timeout 20 "$A/b" 2
    ends 0 b
}

@test "parties that disagree about N are told" {
    start a barrier "$A/b" 5
    waits a
    coord barrier "$B/b" 2
    ends 1 a
    grep -q 'wait for 2 parties, not 5' a.err
}

@test "a queue is first in, first out, and keeps its items' bytes" {
    printf 'a\0b\n' >binary
    coord queue put "$A/x/q" one
    coord queue put "$B/x/q" - <binary
    coord queue put "$C/x/q" ''
    echo plain >"$C/x/q/@sequential/item-"
    settle
    cmp <(coord queue take "$B/x/q") <(printf one)
    settle
    coord queue take "$C/x/q" -- cmp - binary
    coord queue take "$C/x/q" -- cmp - /dev/null
    run -1 sh -c 'coord queue take "$0" >/dev/full' "$C/x/q"
    assert_equal "$(coord queue take "$C/x/q")" plain
    settle
    run -1 coord queue take --timeout 0.1 "$A/x/q"
    settle
    lists "$C/x/q"
}

@test "each item wakes one waiting taker, through a failover" {
    for name in A B C; do start $name queue take "${!name}/q"; done
    start killed queue take "$A/q"
    start interrupted queue take "$B/q"
    waits A B C killed interrupted
    kill_9 killed
    signal INT interrupted
    ends 130 interrupted
    coord queue put "$A/q" 1
    kill_leader
    coord queue put "$B/q" 2
    coord queue put "$C/q" 3
    ends 0 A B C
    assert_equal "$(sort A.out B.out C.out | xargs)" '1 2 3'
    eventually lists "$A/q"
}

@test "an item keeps its place when its worker fails or dies, and only then" {
    for item in first second third; do coord queue put "$A/q" $item; done
    run -9 coord queue take --retry-delay 0 "$A/q" -- sh -c 'exit 9'
    settle
    start_party a queue take "$B/q"
    enters a
    start_party b queue take "$C/q"
    enters b
    assert_equal "$(<a.item) $(<b.item) $(coord queue take "$A/q")" 'first second third'
    start_party c queue take "$A/q"
    waits c
    kill_leader
    let_out b
    ends 0 b
    waits c
    kill_9 a
    enters c
    has c.item first
    let_out c
    ends 0 c
    lists "$A/q"
}

@test "a worker that is killed at any of its steps loses nothing" {
    each_step() {
        for ((step = 1; ; step++)); do
            coord queue put "$A/q" $step
            kill_at_call ioctl "$step" queue take "$B/q" -- sh -c 'cat >worked' || break
            eventually eval "! ls -A '$B/q' | grep -q worker"
            lists "$B/q" || coord queue take "$B/q" >worked
            has worked $step && lists "$B/q" || return
        done
        ((step > 4))
    }
    untraced each_step
}

@test "a worker finishes though its item, its claim or its entry was removed meanwhile" {
    for victim in item- .taken- .worker-; do
        coord queue put "$A/q" x
        coord queue take "$A/q" -- sh -c 'rm "$0"*' "$A/q/$victim"
        lists "$A/q"
    done
}

@test "a taker follows its queue's path" {
    start b queue take "$B/q"
    waits b
    settle
    rmdir "$A/q"
    waits b
    coord queue put "$A/q" again
    ends 0 b
    has b.out again
}

@test "an item is set aside after N attempts, also if they killed their workers" {
    poison=$(cd "$A" && coord create -sp q/item- poison)
    coord queue put "$A/q" fatal
    coord queue put "$A/q" good
    for attempt in 1 2; do
        run -9 coord queue take --retry-delay 0 --max-attempts 2 "$A/q" -- sh -c 'echo "$COORD_ITEM $COORD_ATTEMPT"; exit 9'
        assert_line --index 0 "${poison#q/} $attempt"
    done
    has "$A/q/.failed/${poison#q/}" poison
    for name in a b; do
        start_party $name queue take --max-attempts 2 "$A/q"
        enters $name
        kill_9 $name
        eventually eval "! ls -A '$A/q' | grep -q worker"
    done
    coord queue take --max-attempts 2 "$A/q" -- grep -qx good
    coord wait --empty --timeout 20 "$B/q"
    assert_equal "$(cat "$B"/q/.failed/*)" poisonfatal
    lists "$B/q" .failed
}

@test "the claim on an item that was removed by hand is swept away" {
    coord queue put "$A/q" x
    run -1 coord queue take --retry-delay 0 "$A/q" -- false
    rm "$A"/q/item-*
    run -1 coord queue take --timeout 0 "$A/q"
    lists "$A/q"
}

@test "a loop keeps one ticket while it has work, and none while it is idle" {
    for item in one two three; do coord queue put "$A/q" $item; done
    start worker queue take --loop "$B/q" -- bash -c 'cd "$0" && echo .worker-* >>"$OLDPWD/log"' "$B/q"
    eventually has_lines log 3
    assert_equal "$(sort -u log | wc -w)" 1
    eventually lists "$A/q"
    signal TERM worker
    eventually has_ended "${PID[worker]}"
}

@test "a failed item rests for longer each time, while a loop takes the others" {
    for item in bad one two; do coord queue put "$A/q" $item; done
    start worker queue take --loop --retry-delay 300ms --max-attempts 3 "$B/q" -- bash -c '
        echo "$(cat) $((${EPOCHREALTIME/./} / 1000))" | tee -a log | grep -qv bad'
    coord wait --empty --timeout 20 "$A/q"
    has "$A/q/.failed/"* bad
    mapfile -t times < <(sed -n 's/^bad //p' log)
    ((${#times[@]} == 3 && times[1] - times[0] >= 300 && times[2] - times[1] >= 600))
    coord queue put "$A/q" three
    eventually has_lines log 6
    signal TERM worker
    eventually has_ended "${PID[worker]}"
}

@test "by default a failed item rests, for every worker, and does not hold up the next" {
    for item in first second; do coord queue put "$A/q" $item; done
    run -1 coord queue take "$A/q" -- false
    [[ $(ls -A "$A/q") == .delay-* ]]
    coord queue put "$A/slow" first
    coord queue put "$A/slow" second
    run -1 coord queue take --retry-delay 1h "$A/slow" -- false
    run -1 coord queue take --loop --timeout 0.2 "$B/slow" -- cat
    assert_output "secondcoord: $B/slow: timed out"
}

@test "a command that cannot be started costs the item no attempt, and ends a loop" {
    coord queue put "$A/q" x
    for flag in --quiet --loop; do
        run -127 coord queue take $flag --max-attempts 1 "$A/q" -- ./missing
        run -126 coord queue take $flag --max-attempts 1 "$B/q" -- /dev/null
    done
    run -0 coord queue take --timeout 0 "$C/q" -- printenv COORD_ATTEMPT
    assert_output 1
}

@test "a loop that is told to stop lets its command finish the item" {
    for item in first second; do coord queue put "$A/q" $item; done
    run -0 coord queue take --loop "$A/q" -- sh -c 'trap "exit 0" TERM; kill $PPID; sleep 9 & wait'
    has "$A/q/"* second
}

@test "a vote commits once all are for it, through a failover, and says so again" {
    start a vote "$A/v" 3 a commit
    start b vote "$B/v" 3 b commit
    start b-again vote "$C/v" 3 b commit
    waits a b b-again
    kill_leader
    start c vote "$C/v" 3 c commit
    decide commit a b b-again c
    start late vote --timeout 0 "$B/v" 3 a abort
    decide commit late
}

@test "one abort, or one timeout, aborts for all" {
    for spoiler in 'abort' 'commit --timeout 0.2'; do
        dir=${spoiler%% *}
        start a vote "$A/$dir" 3 a commit
        waits a
        # shellcheck disable=SC2086
        start b vote "$B/$dir" 3 b $spoiler
        decide abort a b
        start c vote "$C/$dir" 3 c commit
        decide abort c
    done
    run -4 coord vote -E 4 "$A/abort" 3 a commit
}

@test "a party that cannot write hears the decision, and never takes its trouble for abort" {
    coord vote "$A/decided" 1 a commit
    mkdir "$A/open"
    run -0 as_nobody coord vote "$A/decided" 1 a commit
    assert_output commit
    run -3 as_nobody coord vote "$A/open" 2 a commit
    assert_output "coord: $A/open/votes/a: Permission denied"
    chmod 600 "$A/decided/decision"
    run -3 as_nobody coord vote "$A/decided" 1 a commit
    assert_output "coord: $A/decided/decision: Permission denied"
}

@test "a vote stands when its party is killed or interrupted, at any stage" {
    for signal in KILL TERM; do
        start a vote "$A/$signal" 3 a commit
        start b vote "$B/$signal" 3 b commit
        waits a b
        child=$(<"/proc/${PID[b]}/task/${PID[b]}/children")
        signal $signal b
        eventually has_ended "${child% }"
        coord create "$C/$signal/votes/c" commit # As by a party that died before it could propose.
        decide commit a
        start b vote "$B/$signal" 3 b commit
        start c vote "$C/$signal" 3 c commit
        decide commit b c
    done
}

@test "a timeout that races with the last vote gives one decision" {
    race() {
        for round in {1..15}; do
            coord vote --timeout "0.0$((round / 10))$((round % 10))" "$A/$round" 3 a commit >a.out &
            coord vote "$B/$round" 3 b commit >b.out &
            coord vote "$C/$round" 3 c commit >c.out &
            wait
            [[ $(cat a.out b.out c.out | uniq -c | xargs) == 3\ @(commit|abort) ]] || return
        done
    }
    untraced race
}
