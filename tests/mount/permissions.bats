#!/usr/bin/env bats
# Owners and modes are enforced for every local user, on every mount.
# bats file_tags=root

load ../helpers

setup_file() {
    cluster_up
}

@test "the root starts as 0755, root's, and other users can read it" {
    assert_equal "$(stat -c '%a %u:%g' "$ROOT_B")" '755 0:0'
    as_nobody ls "$ROOT_B"
    as_nobody grep -q connected "$ROOT_B/@status"
    assert_fails_with 'Permission denied' as_nobody touch "$ROOT_B/f"
}

@test "a user's files are that user's, under that user's umask" {
    chmod 777 "$A"
    as_nobody sh -c 'umask 027; echo x >"$0/f"; mkdir "$0/d"; echo x >"$0/@ephemeral/e"' "$A"
    settle
    assert_equal "$(stat -c '%a %u:%g' "$B"/{d,e,f})" $'750 65534:65534\n640 65534:65534\n640 65534:65534'
}

@test "a chmod on one mount binds readers on another at once" {
    echo secret >"$A/f"
    settle
    as_nobody cat "$B/f"
    chmod 600 "$A/f"
    settle
    assert_fails_with 'Permission denied' as_nobody cat "$B/f"
    chmod 644 "$A/f"
    chmod 700 "$A"
    settle
    assert_fails_with 'Permission denied' as_nobody cat "$B/f"
}

@test "a user cannot change what is another's" {
    echo x >"$A/f"
    settle
    assert_fails_with 'open: EACCES' as_nobody calls open "$B/f" wronly
    assert_fails_with 'Permission denied' as_nobody rm -f "$B/f"
    assert_fails_with 'Permission denied' as_nobody mv "$B/f" "$B/g"
    assert_fails_with 'Operation not permitted' as_nobody chmod 666 "$B/f"
    assert_fails_with 'Operation not permitted' as_nobody chown 65534 "$B/f"
}

@test "supplementary groups count" {
    install -d -m 770 -g 4242 "$A/team"
    settle
    run ! as_nobody touch "$B/team/f"
    setpriv --reuid=65534 --regid=65534 --groups=4242 touch "$B/team/f" "$B/team/@ephemeral/e"
    settle
    assert_lists "$A/team" e f
}

@test "drop boxes and @data need write permission on their directory" {
    settle
    for name in @ephemeral/f @held/f @sequential/f @held/@sequential/f @data; do
        assert_fails_with 'open: EACCES' as_nobody calls open "$B/$name" wronly,creat
    done
}

@test "in a sticky directory a user cannot remove or take over another's registration" {
    chmod 1777 "$A"
    echo root >"$A/@ephemeral/web"
    settle
    run ! as_nobody rm -f "$B/web"
    run ! as_nobody calls open "$B/@ephemeral/web" wronly,creat,trunc write nobody close
    settle
    assert_holds "$C/web" root
}

@test "a create that meets another user's new file does not overwrite it" {
    chmod 777 "$A"
    settle
    background setpriv --reuid=65534 --regid=65534 --clear-groups \
        calls open "$B/f" wronly,creat,trunc write nobody pause close
    eventually is_paused $!
    echo root >"$A/f"
    finish_calls $! && fail "the close succeeded"
    settle
    assert_holds "$C/f" root
}

@test "whoever can open a file can lock it" {
    echo x >"$A/open"
    install -m 600 /dev/null "$A/private"
    settle
    as_nobody flock -n "$B/open" true
    assert_fails_with 'Permission denied' as_nobody flock -n "$B/private" true
}

@test "mounts are nosuid and nodev" {
    run findmnt --noheadings --output FSTYPE,OPTIONS "$ROOT_A"
    assert_output --regexp '^fuse.coordfs .*nosuid,nodev'
    install -m 4755 /usr/bin/id "$A/id"
    assert_equal "$(as_nobody "$A/id" -u)" 65534
}

@test "other users get events, also for files that only root may change" {
    background setpriv --reuid=65534 --regid=65534 --clear-groups inotifywait -qe create "$B" >events
    eventually is_watching $!
    install -m 600 /dev/null "$A/f"
    wait $!
    assert_holds events "$B/ CREATE f"
}

# For these calls the kernel judges by the owner that a lookup gave it, and does not ask again.
@test "with fresh_reads a directory's new owner has its rights at once, and the old one has none" {
    remount m2 fresh_reads
    mkdir "$A/d"
    env --chdir "$B" python3 - "$A/d" <<'PYTHON'
import os, sys
def may_set_times(user):
    os.seteuid(user)
    try:
        os.utime("d", (1, 1))
        return True
    except PermissionError:
        return False
    finally:
        os.seteuid(0)
for turn in range(600):
    owner = 1000 + turn % 2
    user = 1000 + turn // 2 % 2
    os.chown(sys.argv[1], owner, 0)
    assert may_set_times(user) == (user == owner), turn
PYTHON
}

@test "a file that goes back to its former owner is closed at once to the owner in between" {
    touch "$A/f"
    env --chdir "$B" python3 - "$A/f" <<'PYTHON'
import os, sys
here = os.open(".", os.O_RDONLY)
for turn in range(200):
    for call in lambda: os.chmod("f", 0o644), lambda: open("f", "w").close():
        os.chown(sys.argv[1], 1000, 0)
        os.fsync(here)
        os.chown(sys.argv[1], 1001, 0)
        os.seteuid(1000)
        try:
            call()
            sys.exit(f"allowed in turn {turn}")
        except PermissionError:
            os.seteuid(0)
PYTHON
}
