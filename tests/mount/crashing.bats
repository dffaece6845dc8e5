#!/usr/bin/env bats
# After kill -9 of its daemon, the next coordfs goes on with the same mount.

load ../helpers

setup_file() {
    cluster_up --netns --mount-options session_timeout=30
}

teardown() {
    cd /
    umount --no-canonicalize --lazy "$BATS_TEST_TMPDIR"/bound{,-file} 2>/dev/null || :
    common_teardown
}

# A shell looks at $PWD and $OLDPWD as it starts, which would wait for the next daemon.
elsewhere() (
    cd / && unset OLDPWD && "$@"
)

crash_and_resume() {
    elsewhere cluster kill m1
    elsewhere "$@"
    elsewhere cluster start m1
}

child_named() {
    pgrep --parent "$(cluster pid m1)" --exact "$1"
}

change_everything() {
    echo new >"$B/rewritten"
    echo new >"$B/created"
    mv "$B/moved" "$B/renamed"
    rm "$B/removed"
    chmod 600 "$B/chmodded"
}

@test "watchers hear of exactly what changed meanwhile, and of all that follows" {
    for name in rewritten moved removed chmodded untouched; do echo old >"$B/$name"; done
    drain_events "$A"
    record_events --event create,close_write,move,delete,attrib "$A"
    EVENTS=of-file record_events --event close_write "$A/rewritten"
    crash_and_resume change_everything
    mkdir "$B/marker"
    eventually grep -q ' marker$' events
    assert_equal "$(sort events | xargs)" "ATTRIB chmodded CLOSE_WRITE,CLOSE created CLOSE_WRITE,CLOSE rewritten \
CREATE created CREATE,ISDIR marker DELETE removed MOVED_FROM moved MOVED_TO renamed"
    eventually test -s of-file
}

@test "changes whose events were still to be raised are reported, and the old helper commits nothing" {
    echo old >"$B/gone"
    drain_events "$A"
    record_changes "$A"
    helper=$(child_named coord-replay)
    kill -STOP "$helper"
    rm "$B/gone"
    mkdir "$B/made"
    sync "$A"
    crash_and_resume claim "$B/gone" back
    eventually grep -q 'CREATE,ISDIR made' events
    eventually grep -q 'CREATE gone' events
    kill -CONT "$helper"
    eventually has_ended "$helper"
    settle
    assert_holds "$B/gone" back
}

# bats test_tags=root
@test "working directories, binds and open directories go on, through crashes and upgrades" {
    mkdir -p "$B/config/deep" bound
    echo 0 | tee "$B/config/deep/f" "$B/single" >bound-file
    ln -s deep/f "$B/config/link"
    sync "$A"
    mount --bind "$A/config" bound
    mount --bind "$A/single" bound-file
    cat bound-file bound/link
    exec 5<"$A/config"
    cd "$A/config/deep"
    for n in 1 22 333; do
        crash_and_resume eval 'echo $n | tee "$B/config/deep/f" "$B/single"'
        assert_equal "$(cat f "$BATS_TEST_TMPDIR"/{bound/link,bound-file} | xargs)" "$n $n $n"
        assert_equal "$(python3 -Sc 'import os; print(*os.listdir(5))')" 'deep link'
        assert_equal "$(pwd -P)" "$A/config/deep"
        cluster upgrade m1
    done
    assert_equal "$(grep -c " $ROOT_A " /proc/self/mountinfo)" 1
}

@test "a working directory that was removed meanwhile is gone" {
    mkdir "$A/gone"
    cd "$A/gone"
    crash_and_resume rmdir "$B/gone"
    assert_fails_with 'No such file' touch f
}

@test "open files give an error, never another version, and their drafts are not published" {
    seq 5000 >"$A/read"
    echo old >"$A/written"
    start_calls open "$A/written" wronly,trunc write half pause write rest
    exec 5<"$A/read"
    read -r _ <&5
    crash_and_resume eval 'seq 5001 9999 >"$B/read"'
    assert_equal "$(head -n 1 "$A/read")" 5001
    assert_fails_with 'not connected' cat <&5
    finish_calls $! || :
    assert_holds said 'write: ENOTCONN'
    settle
    assert_holds "$B/written" old
}

@test "an open file that is shortened or removed meanwhile does not end early for sendfile" {
    seq 50000 | tee "$A/shortened" >"$A/removed"
    exec 5<"$A/shortened" 6<"$A/removed"
    crash_and_resume eval 'put "$B/shortened" x; rm "$B/removed"'
    for _ in 1 2; do
        for fd in 5 6; do
            assert_fails_with 'Errno' python3 -Sc "import os; os.fstat($fd); os.sendfile(1, $fd, 100000, 10)"
        done
        cluster upgrade m1
        crash_and_resume :
    done
}

# Runs that many copies of a Python statement in loops, each until it fails. `path` is $2.
repeat_in_threads() {
    background python3 -Sc "import os, sys, threading
path = sys.argv[1]; fd = os.open(path, os.O_RDONLY); null = os.open('/dev/null', os.O_WRONLY)
def repeat() -> None:
    while True: $3
for _ in range($1): threading.Thread(target=repeat).start()" "$2" 2>/dev/null
}

# Kills m1 when one of its threads waits in that function of the kernel, if it can be caught so.
kill_within() {
    python3 -Sc 'import glob, os, sys, time
pid, function, give_up = int(sys.argv[1]), sys.argv[2], time.monotonic() + 2
def waits(path: str) -> bool:
    try: return function in open(path).read()
    except OSError: return False
while time.monotonic() < give_up and not any(map(waits, glob.glob(f"/proc/{pid}/task/*/wchan"))): pass
os.kill(pid, 9)' "$(cluster pid m1)" "$1"
}

@test "a daemon that is killed while it drops pages or names ends, and its mount is resumed" {
    cd / && unset OLDPWD
    head --bytes 600000 /dev/zero >"$A/log"
    mkdir "$A/queue"
    for function in folio_lock fuse_reverse_inval_entry folio_lock fuse_reverse_inval_entry; do
        daemon=$(cluster pid m1)
        if [[ $function == folio_lock ]]; then
            repeat_in_threads 1 "$B/log" "open(path, 'ab', 0).write(b'x')"
            appender=$!
            repeat_in_threads 3 "$A/log" 'os.fstat(fd); os.sendfile(null, fd, 0, 600000)'
        else
            kill "$appender"
            repeat_in_threads 6 "$A/queue" "open(path + '/@sequential/item-', 'wb', 0).write(b'x')"
        fi
        caller=$!
        kill_within $function
        eventually test ! -e "/proc/$daemon"
        kill -KILL $caller || :
        cluster start m1
    done
    assert_equal "$(grep -c " $ROOT_A " /proc/self/mountinfo)" 1
    put "$A/f" works
}

@test "holders are stopped, and lock waiters and pollers of @status are woken" {
    join_lock_queue "$A/held" holder
    holder=$!
    join_lock_queue "$B/wanted" other
    join_lock_queue "$A/wanted" waiter
    waiter=$!
    background python3 -Sc 'import select, sys
status = open(sys.argv[1]); poll = select.poll(); poll.register(status, select.POLLPRI); poll.poll()' "$A/@status"
    poller=$!
    eventually grep -qs poll "/proc/$poller/wchan"
    cluster kill m1
    eventually has_ended $holder
    eventually has_ended $waiter
    cluster start m1
    eventually has_ended $poller
}

@test "calls that come before the next daemon wait for it, and can be killed" {
    echo kept >"$A/f"
    cluster kill m1
    background cat "$A/f"
    killed=$!
    eventually is_waiting_for_mount $killed
    kill -KILL $killed
    eventually has_ended $killed
    background cp "$A/f" copy
    eventually is_waiting_for_mount $!
    mkdir -p "$ROOT_A"
    cluster start m1
    wait $!
    assert_holds copy kept
}

@test "if no daemon comes within the session timeout, calls fail, and the next start mounts anew" {
    remount m1 session_timeout=1
    caretaker=$(child_named coord-caretaker)
    cluster kill m1
    run -2 timeout 20 ls "$A"
    eventually has_ended "$caretaker"
    assert_fails_with 'not connected' ls "$A"
    cluster start m1
    put "$A/f" again
}

# bats test_tags=root
@test "a daemon that comes during an outage resumes too, and serves nothing until it has caught up" {
    mkdir "$A/dir"
    ln -s target "$A/dir/link"
    cd "$A/dir"
    elsewhere cluster kill m1
    elsewhere cluster cut m1
    elsewhere cluster exec m1 coordfs "$SERVERS" "$ROOT_A" -o insecure,stale_reads,session_timeout=1 3>&- 4>&-
    assert_fails_with 'Host is down' readlink -v link
    elsewhere cluster heal
    eventually eval '[[ $(readlink link) == target ]]'
    cd /
    umount --lazy "$ROOT_A"
}

@test "a daemon with other options mounts anew, and one that cannot start leaves the mount waiting" {
    cd "$A"
    elsewhere cluster kill m1
    assert_refuses cert.pem elsewhere cluster exec m1 coordfs "$SERVERS" "$ROOT_A" -o keys=/nowhere
    elsewhere cluster start m1
    put f kept
    elsewhere cluster kill m1
    echo m1 >>"$CLUSTER_DIR/remounted"
    elsewhere cluster start m1 -o ro
    assert_fails_with 'not connected' cat f
    assert_fails_with 'Read-only' touch "$A/f"
}

@test "a caretaker that was killed is replaced" {
    caretaker=$(child_named coord-caretaker)
    kill -KILL "$caretaker"
    eventually grep -q 'caretaker has died; started another' "$CLUSTER_DIR/m1.log"
    cd "$A"
    crash_and_resume put "$B/f" kept
    assert_holds f kept
}

# bats test_tags=root
@test "a waiting mount is handed neither to a container's root nor to another user" {
    record_changes "$A"
    cluster kill m1
    for disguise in 'os.chroot(".")' 'os.setuid(65534)'; do
        run -0 cluster exec m1 python3 -Sc "import os, socket
address = os.getxattr('$ROOT_A', 'system.coord.caretaker')[2:]
$disguise
link = socket.socket(socket.AF_UNIX); link.connect(address); print(len(link.recv(1)))"
        assert_output 0
    done
    cluster start m1
    assert_events "$B"
}

# bats test_tags=root
@test "with -o keep, a daemon that comes during an outage serves the copy, and only that" {
    mkdir "$A/config" "$A/other"
    echo old | tee "$A/config/f" "$A/other/f"
    keep=keep=/${A##*/}/config,state=$PWD/state
    remount m1 "$keep"
    eventually eval '! status_is "$A" copy_age none'
    cat "$A/other/f"
    record_changes "$A/config"
    cluster kill m1
    cluster cut m1
    put "$B/config/f" new
    cluster exec m1 coordfs "$SERVERS" "$ROOT_A" -o "insecure,session_timeout=1,$keep" 3>&- 4>&-
    assert_holds "$A/config/f" old
    assert_fails_with 'Host is down' ls "$A/other"
    cluster heal
    assert_events "$B/config" 'CLOSE_WRITE,CLOSE f'
    assert_equal "$(cat "$A"/{config,other}/f | xargs)" 'new old'
    umount --lazy "$ROOT_A"
}

# bats test_tags=root
@test "a bind never comes to show another cluster's directory that has the same id" {
    cluster_up --servers 1 --mounts 1 --port 7300 --mount-options session_timeout=30
    mkdir "$A/public" bound
    mount --bind "$A/public" bound
    id=$(stat --format %i bound)
    cluster kill m1
    cluster stop s1
    rm -r "$CLUSTER_DIR/s1"
    cluster start s1
    cluster start m2
    mkdir "$B/private"
    touch "$B/private/secret"
    assert_equal "$(stat --format %i "$B/private")" "$id"
    cluster start m1
    assert_lists "$A/private" secret
    run ls bound
    refute_output --partial secret
}
