# coord once. The period of 1600 weeks keeps a test from spanning two.

load coord
load ../server/shifted-clock

setup_file() {
    cluster_up --netns --mount-options session_timeout=2
}

EVERY=(--every 1600w)
RECORD=$(date -u -d "@$((EPOCHSECONDS - EPOCHSECONDS % (1600 * 7 * 86400)))" +%FT%TZ)

@test "one of many callers runs the job and records it, and the rest exit 0 without a word" {
    mounts=("$A" "$B" "$C")
    for i in {0..8}; do
        start "c$i" once "${EVERY[@]}" "${mounts[i % 3]}/o" -- sh -c 'echo $COORD_PERIOD >>log'
    done
    ends 0 "${!PID[@]}"
    log_is "$RECORD"
    assert_equal "$(cat c?.out c?.err)" ''
    settle
    lists "$C/o" "$RECORD"
    run -0 cat "$C/o/$RECORD"
    assert_line "host=$(hostname)"
    assert_line --regexp '^started=2[0-9-]+T[0-9:]+Z$'
    assert_line --regexp '^ended=2[0-9-]+T[0-9:]+Z$'
    assert_line status=0
}

@test "a failure is the runner's alone, and only --retry runs the job again" {
    run -7 coord once "${EVERY[@]}" "$A/o" -- sh -c 'exit 7'
    grep -qx status=7 "$A/o/$RECORD"
    coord once "${EVERY[@]}" "$B/o" -- false
    run -0 coord once "${EVERY[@]}" --retry "$B/o" -- printenv COORD_ATTEMPT
    assert_output 2
    coord once "${EVERY[@]}" --retry "$C/o" -- false
}

@test "those who stand by take over in turn, after a failure, a death and a cut" {
    start_party a once "${EVERY[@]}" --retry "$A/o"
    enters a
    coord once "${EVERY[@]}" "$B/o" -- false
    start_party b once "${EVERY[@]}" --retry "$B/o"
    waits b
    let_out a 3
    enters b
    start_party c once "${EVERY[@]}" --retry "$C/o"
    waits c
    kill_9 b
    enters c
    last='! grep -qs "^State:.[^Z]" "/proc/$(cat c.pid)/status" && echo last in >>log'
    start d once "${EVERY[@]}" --retry "$A/o" -- sh -c "$last"
    start e once "${EVERY[@]}" --retry "$B/o" -- sh -c "$last"
    waits d e
    cluster cut m3
    ends 0 d e
    log_is 'a in' 'a out' 'b in' 'c in' 'last in'
    sync "$A"
    grep -qx attempt=4 "$A/o/$RECORD"
}

@test "without --retry an outage leaves the job running, and its end is recorded afterwards" {
    start_party a once "${EVERY[@]}" "$B/o"
    enters a
    grep -qx status=running "$B/o/$RECORD"
    sync "$A"
    cluster cut m2
    eventually lists "$A/o" "$RECORD"
    let_out a
    cluster heal
    ends 0 a
    grep -qx status=0 "$B/o/$RECORD"
}

@test "the job runs again in the next period, whatever the caller's own clock says" {
    call() { coord once --every 1s "$A/o" -- sh -c 'echo $COORD_PERIOD >>log' && has_lines log 2; }
    eventually call
    assert_equal "$(sort -u log | wc -l)" 2

    run -0 with_clock +40y coord once "${EVERY[@]}" "$A/skewed" -- date +%Y
    ((output > $(date +%Y) + 30))
    lists "$A/skewed" "$RECORD"
}

@test "old records are removed, and a period that may have lost its record is not run again" {
    mkdir "$A/past" "$A/future"
    touch "$A/past/0-notes"
    seq -f "create $A/past/%g-01-01T00:00:00Z" 1500 1949 | coord txn >/dev/null
    coord once "${EVERY[@]}" "$A/past" -- true
    names=("$A"/past/*)
    assert_equal "${#names[@]} ${names[0]##*/} ${names[1]##*/}" '402 0-notes 1550-01-01T00:00:00Z'

    seq -f "create $A/future/%g-01-01T00:00:00Z" 3000 3399 | coord txn >/dev/null
    run -1 coord once "${EVERY[@]}" "$A/future" -- touch ran
    assert_output --partial 'clock has gone back'
    [[ ! -e ran ]]
}
