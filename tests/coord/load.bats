# coord with many parties and long queues. `make test-recipes` sets FULL_SIZE.

load coord

setup_file() {
    cluster_up
}

setup() {
    common_setup
    MOUNTS=("$A" "$B" "$C")
}

@test "among 50 candidates a hand-over wakes one, and the idle use no CPU" {
    stand() {
        for i in {0..49}; do
            start_party "c$i" elect "${MOUNTS[i % 3]}/e" "c$i"
            coord wait --timeout 20 --count $((i + 1)) "$A/e"
            echo "${PID[c$i]}" >>pids
        done
    }
    sleeps() {
        tail -n +3 pids | while read -r pid; do
            eventually is_parked "$pid"
            sleeps_of "$pid"
        done
    }
    trap - DEBUG
    stand
    enters c0
    drain before
    before=$(untraced sleeps)
    let_out c0
    enters c1
    touch "$A/e/unrelated"
    drain after
    assert_equal "$(untraced sleeps)" "$before"
    log_is 'c0 in' 'c0 out' 'c1 in'
}

@test "ten workers, some of them killed, drain a queue and repeat only what those had" {
    items=$((${FULL_SIZE:-0} ? 5000 : 200))
    fill() {
        for ((first = 1; first <= items; first += 200)); do
            seq -f "create -s $A/q/item- %g" $first $((first + 199)) | coord txn >/dev/null
        done
    }
    # One item in fifty kills its first worker, half of them before the work and half after it.
    work() {
        while :; do
            coord queue take "$1/q" -- sh -c '
                read -r item
                [ "$COORD_ATTEMPT.$((item % 100))" != 1.0 ] || { kill -9 $PPID; sleep 99; }
                echo "$item" >>done
                [ "$COORD_ATTEMPT.$((item % 100))" != 1.50 ] || { kill -9 $PPID; sleep 99; }' || :
        done 2>/dev/null
    }
    mkdir "$A/q"
    untraced fill
    for i in {0..9}; do background work "${MOUNTS[i % 3]}"; done
    eventually has_lines 'done' 20
    kill_leader
    coord wait --empty --timeout 200 "$A/q"
    assert_equal "$(sort -n 'done' | xargs)" "$({ seq $items && seq 50 100 $items; } | sort -n | xargs)"
}

@test "taking an item takes as many calls from a long queue as from a short one" {
    calls() {
        ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 strace -o trace -e trace=%file,%desc \
            coord queue take "$A/$1" >/dev/null
        grep -vc '^mmap' trace
    }
    mkdir "$A/short" "$A/long"
    seq -f "create -s $A/short/item- %g" 3 | coord txn >/dev/null
    for ((i = 0; i < (${FULL_SIZE:-0} ? 50 : 2); i++)); do
        seq -f "create -s $A/long/item- %g" 1000 | coord txn >/dev/null
    done
    assert_equal "$(calls long)" "$(calls short)"
}

@test "one barrier directory serves 100 rounds in a row" {
    party() {
        for round in {1..50}; do
            echo "$round" >>rounds
            coord barrier --timeout 20 "$1/b" 3 || return
            coord barrier --timeout 20 "$1/b" 3 -- true || return
        done
    }
    pids=()
    for mount in "${MOUNTS[@]}"; do
        background party "$mount"
        pids+=($!)
    done
    wait_for "${pids[@]}"
    sort -nc rounds
    assert_equal "$(wc -l <rounds)" 150
    eventually is_swept "$A/b"
}
