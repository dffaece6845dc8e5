#!/usr/bin/env bats
# What a mount does while it is cut off, or the cluster has no leader.

load ../helpers

setup_file() {
    cluster_up --netns
}

is_down() {
    [[ $(ls "$1" 2>&1) == *'Host is down' ]]
}

@test "calls wait through an election" {
    cluster kill -STOP "$(cluster leader)"
    mkdir "$A/d"
    put "$A/d/f" x
    sync "$B"
    assert_holds "$B/d/f" x
}

@test "a cut-off mount answers @status, then fails reads and writes with EHOSTDOWN" {
    remount m1 session_timeout=2
    echo x >"$A/f"
    cluster cut m1
    assert_holds "$A/f" x
    eventually is_down "$A"
    run status_of "$ROOT_A" state
    assert_output --regexp '^(suspended|expired)$'
    assert_fails_with 'Host is down' cat "$A/f"
    assert_fails_with 'Host is down' mkdir "$A/d"
    assert_fails_with 'open: EHOSTDOWN' calls open "$A/f" wronly,trunc
    assert_fails_with 'Host is down' sync "$ROOT_A"
    cluster heal
    eventually has "$A/f" x
    settle
    assert_lists "$B" f
}

@test "stale_reads serves the last known state, and still refuses writes" {
    remount m1 session_timeout=1,stale_reads
    echo known >"$A/f"
    echo x >"$A/@ephemeral/clock"
    assert_lists "$A" clock f
    settle
    cluster cut m1
    echo newer >"$B/f"
    eventually lists "$B" f
    assert_holds "$A/f" known
    assert_lists "$A" clock f
    assert_fails_with 'Host is down' mkdir "$A/d"
    cluster heal
    eventually has "$A/f" newer
}

@test "without a quorum a write fails in bounded time, and is applied at most once" {
    remount m1 session_timeout=2
    echo start >"$A/log"
    mapfile -t followers < <(cluster followers)
    start_calls open "$A/log" wronly,append pause write once
    cluster kill -STOP "${followers[@]}"
    kill -CONT $!
    within 6 has_ended $!
    assert_regex "$(<said)" '^write: (ETIMEDOUT|EHOSTDOWN)$'
    cluster kill -CONT "${followers[@]}"
    eventually put "$A/after" x
    sync "$B"
    [[ $(<"$B/log") == start || ($(<"$B/log") == $'start\nonce' && $(<said) == *ETIMEDOUT) ]]
}

@test "a wait yields to a signal that ends its caller, and holds up nobody else" {
    mkdir "$A/d"
    echo x | tee "$A/log" "$A/d/f"
    assert_holds "$A/d/f" x
    start_calls open "$A/log" wronly,append pause write more
    cluster cut m1
    kill -CONT $!
    eventually is_waiting_for_mount $!
    assert_equal "$(timeout 2 cat "$A/d/f")" x
    kill -ALRM $! # It has a handler, and the kernel reports no signal after the first.
    kill -TERM $!
    within 3 has_ended $!
    assert_holds said ''
}

@test "a publishing close keeps trying, in a new session if need be" {
    remount m1 session_timeout=1
    echo x >"$A/@ephemeral/clock"
    settle
    start_calls open "$A/f" wronly,creat write patient pause close
    cluster cut m1
    kill -CONT $!
    eventually lists "$B"
    is_waiting_for_mount $!
    cluster heal
    eventually has_ended $!
    wait $!
    sync "$B"
    assert_holds "$B/f" patient
    assert_equal "$(attribute "$B/f" version)" 0
}

@test "a whole file is published although its writer is killed while it waits in close" {
    start_calls open "$A/f" wronly,creat write whole pause close
    cluster cut m1
    kill -CONT $!
    eventually is_waiting_for_mount $!
    kill -KILL $!
    within 3 has_ended $!
    cluster heal
    eventually has "$B/f" whole
}

@test "an exiting writer is held until its bytes are published" {
    remount m1 session_timeout=1
    echo x >"$A/@ephemeral/clock"
    settle
    start_calls open "$A/f" wronly,creat write patient pause
    cluster cut m1
    kill -CONT $!
    eventually lists "$B"
    run ! has_ended $!
    cluster heal
    eventually has_ended $!
    sync "$B"
    assert_holds "$B/f" patient
}

@test "a file whose directory went after its session did is kept in a private file" {
    remount m1 session_timeout=1
    mkdir "$A/d"
    start_calls open "$A/d/f" wronly,creat write precious pause close
    settle
    cluster cut m1
    eventually rmdir "$B/d"
    cluster heal
    finish_calls $! && fail "the close succeeded"
    status_is "$ROOT_A" unsent 1
    eventually grep -q 'its bytes are in' "$CLUSTER_DIR/m1.log"
    kept=$(grep -rl precious "$CLUSTER_DIR/m1.unsent")
    assert_equal "$(stat -c %a "$kept")" 600
    grep -qF "$kept" "$CLUSTER_DIR/m1.log"
}

# Changes the tree while m1 is cut off, until the given condition holds, and checks its report.
report_after_cut() {
    echo x | tee "$B"/{unchanged,rewritten,removed}
    drain_events "$A"
    record_events --event create,close_write,delete "$A"
    cluster cut m1
    echo y | tee "$B"/{rewritten,created,transient}
    echo z >"$B/rewritten"
    rm "$B"/{removed,transient}
    eventually "$@"
    cluster heal
    eventually has "$A/rewritten" z
    mkdir "$B/marker"
    eventually grep -q marker events
    assert_equal "$(grep -v marker events | sort)" "$(printf '%s\n' \
        'CLOSE_WRITE,CLOSE '{created,rewritten} 'CREATE created' 'DELETE removed')"
}

@test "a mount that was cut off reports the net difference" {
    remount m1 session_timeout=6
    report_after_cut status_is "$ROOT_A" state suspended
}

@test "so does one whose session expired meanwhile" {
    remount m1 session_timeout=1
    mkdir "$A/../clock"
    claim "$A/../clock/@ephemeral/e" x
    sync "$B"
    report_after_cut lists "$B/../clock"
}

@test "a mount that fell far behind catches up, and its watcher with it" {
    remount m1 session_timeout=60
    background tree-state "$A" followed
    eventually is_watching $!
    cluster kill -STOP m1
    mkdir "$B/d"
    bash -c 'for i in {1..200}; do echo $i >"$0/d/$i"; done; rm "$0"/d/1*' "$B"
    versions write "$B/large" 1 200
    cluster kill -CONT m1
    tree-state "$B" >expected
    eventually cmp -s expected followed
}

@test "a mount leaves a server that is cut off from the others" {
    server=$(server_of "$A")
    mapfile -t others < <(printf '%s\n' s1 s2 s3 | grep -vx "$server")
    session=$(status_of "$A" session)
    cluster cut "$server" "${others[@]}"
    put "$B/f" new
    eventually has "$A/f" new
    status_is "$A" session "$session"
}
