#!/usr/bin/env bats
# A mount becomes the installed program, and nothing that uses it can tell.

load ../helpers

setup_file() {
    cluster_up --netns
}

# Mounts m1 from a program of its own, $INSTALLED, which a test may replace.
mount_installed() {
    INSTALLED=$PWD/bin/coordfs
    mkdir bin
    cp "$COORD_BIN/coordfs" "$INSTALLED"
    ln -s "$COORD_BIN/coordd" bin
    COORD_BIN=$PWD/bin remount m1 session_timeout=10
    DAEMON=$(cluster pid m1)
}

# install_program FILE replaces the program as a package does.
install_program() {
    install "$1" "$INSTALLED.new"
    mv "$INSTALLED.new" "$INSTALLED"
}

runs_installed() {
    [[ /proc/$1/exe -ef $INSTALLED ]]
}

@test "SIGUSR2 makes the daemon and its children the installed program, with the same session" {
    mount_installed
    session=$(status_of "$A" session)
    echo here >"$A/@ephemeral/web"
    install_program "$COORD_BIN/coordfs"
    refute runs_installed "$DAEMON"
    kill -USR2 "$DAEMON"
    eventually runs_installed "$DAEMON"
    sync "$A"
    status_is "$A" session "$session"
    assert_holds "$B/web" here
    eventually eval '! pgrep --parent "$DAEMON" --runstates Z'
    for child in $(pgrep --parent "$DAEMON"); do runs_installed "$child"; done
}

@test "a program that cannot take over is refused, with the reason, and the daemon carries on" {
    mount_installed
    exec 5>"$A/lock"
    flock 5
    printf '#!/bin/sh\necho "made for another machine"; exit 1\n' >failing
    printf '#!/bin/sh\nkill -SEGV $$\n' >crashing
    echo 'no program' >text
    for bad in 'failing:another machine' 'crashing:Segmentation' '/bin/true:said nothing' 'text:format'; do
        install_program "${bad%:*}"
        assert_fails_with 'carries on' coordfs --upgrade "$DAEMON"
        assert_regex "$(tail -n 1 "$CLUSTER_DIR/m1.log")" "cannot upgrade.*${bad#*:}"
    done
    rm "$INSTALLED"
    assert_fails_with 'carries on' coordfs --upgrade "$DAEMON"
    run -1 flock -n "$B/lock" true
    install_program "$COORD_BIN/coordfs"
    coordfs --upgrade "$DAEMON"
    run -1 flock -n "$B/lock" true
}

@test "a state of another version, or a damaged one, is refused" {
    printf '\x63' >future
    printf '\x01\x05ab' >cut-short
    assert_refuses 'version 99' coordfs --try-state <future
    assert_refuses damaged coordfs --try-state <cut-short
    assert_refuses "not a mount's daemon" coordfs --upgrade $$
}

@test "a trial that hangs holds up neither calls nor an unmount" {
    mount_installed
    printf '#!/bin/sh\ntouch "%s/trying"; exec sleep 600\n' "$PWD" >hanging
    install_program hanging
    kill -USR2 "$DAEMON"
    eventually test -e trying
    put "$A/f" served
    cluster stop m1
    assert_regex "$(tail -n 1 "$CLUSTER_DIR/m1.log")" 'status 0'
}

@test "open files keep their versions, drafts, edits and places in a listing" {
    echo old >"$A/read"
    echo 0123456789 >"$A/edited"
    mkdir "$A/many"
    make-files "$A/many" 1 1500
    exec 5<"$A/read" 6>"$A/new" 7<>"$A/edited" 8<>"$A/@sequential/job-"
    echo one >&6
    printf ab >&7
    echo work >&8
    echo new >"$B/read"
    background python3 -Sc 'import os, signal, sys
for n, entry in enumerate(os.scandir(sys.argv[1])):
    os.unlink(entry.path)
    if n == 10: signal.raise_signal(signal.SIGSTOP)' "$A/many"
    eventually is_paused $!
    cluster upgrade m1
    finish_calls $!
    assert_lists "$A" edited many new read
    assert_lists "$B" edited many read
    assert_equal "$(cat <&5)" old
    echo two >&6
    read -r name <&8
    exec 5<&- 6>&- 7>&- 8>&-
    settle
    assert_lists "$B/many"
    assert_holds "$B/new" $'one\ntwo'
    assert_holds "$B/edited" ab23456789
    assert_holds "$B/$name" work
}

@test "a working directory and an open file in the past go on" {
    echo first >"$A/f"
    cd -P "$A/@at/now"
    exec 5<f
    echo second >"$B/f"
    cluster upgrade m1
    assert_equal "$(cat f - <&5)" $'first\nfirst'
}

@test "a held file goes at its close, and a registration is still restored after an expiry" {
    echo here >"$A/@ephemeral/web"
    exec 5>"$A/@held/me"
    echo busy >&5
    eventually has "$B/me" busy
    cluster upgrade m1
    assert_holds "$B/me" busy
    exec 5>&-
    eventually lists "$B" web
    expire_session "$A"
    eventually eval '[[ $(attribute "$B/web" owner) == "session=$(status_of "$A" session) "* ]]'
}

@test "holders keep their locks, and waiters their turns and their signals" {
    join_lock_queue "$A/lock" first
    fence=$(attribute "$B/lock" fence)
    join_lock_queue "$A/lock" second
    join_lock_queue "$A/lock" killed
    killed=$!
    join_lock_queue "$B/lock" third
    join_lock_queue "$A/lock" fourth
    cluster upgrade m1 m1
    assert_equal "$(attribute "$B/lock" fence)" "$fence"
    kill -TERM $killed
    eventually has_ended $killed
    touch {first,second,third,fourth}.done
    eventually has granted $'first\nsecond\nthird\nfourth'
}

@test "a holder is still stopped when its lock is lost after an upgrade" {
    join_lock_queue "$A/lock" holder
    holder=$!
    cluster upgrade m1
    expire_session "$A"
    eventually has_ended $holder
}

churn() {
    local n
    for ((n = 1; n <= 150; n++)); do mkdir "$1/$n" && mv "$1/$n" "$1/$n.moved" || return; done
}

# What is made and renamed while the mount reconnects is reported as made under its new name.
@test "watchers hear of each arrival once, also of those that were being replayed" {
    drain_events "$A"
    record_changes "$A"
    background churn "$B"
    churner=$!
    cluster upgrade m1 m1 m1 m1
    wait $churner
    mkdir "$B/marker"
    eventually grep -q ' marker$' events
    assert_equal "$(sed -n 's/^.* \(.*\)\.moved$/\1/p' events | sort -n)" "$(seq 150)"
    assert_equal "$(grep -c '^CREATE.* [0-9]*$' events)" "$(grep -c ^MOVED_FROM events)"
}

@test "an upgrade while cut off keeps what is served, and a poll of @status is woken after it" {
    remount m1 stale_reads,session_timeout=1
    echo known >"$A/f"
    cluster cut m1
    eventually status_is "$A" serving no
    background python3 -Sc 'import select, sys
status = open(sys.argv[1]); poll = select.poll(); poll.register(status, select.POLLPRI); poll.poll()' "$A/@status"
    eventually grep -qs poll "/proc/$!/wchan"
    cluster upgrade m1
    assert_holds "$A/f" known
    refute has_ended $!
    cluster heal
    eventually has_ended $!
    wait $!
}

@test "upgrades leave no descriptor behind" {
    cluster upgrade m1
    sync "$A"
    before=("/proc/$(cluster pid m1)"/fd/*)
    cluster upgrade m1 m1 m1 m1 m1
    sync "$A"
    after=("/proc/$(cluster pid m1)"/fd/*)
    assert_equal ${#after[@]} ${#before[@]}
}
