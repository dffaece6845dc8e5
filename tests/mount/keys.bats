#!/usr/bin/env bats
# What a mount makes of a narrow key, of -o root=, and of a revocation.
# bats file_tags=root

load ../helpers
load ../server/keys

setup_file() {
    cluster_up --keys --servers 1 --mounts 2
}

# $TOP is the test's directory, as a path of the tree. $KEY is a name of the test's own.
setup() {
    common_setup
    TOP=${A#"$ROOT_A"} KEY=k$BATS_TEST_NUMBER
    mkdir "$A"/{web,shared,secret}
    put "$A/shared/f" everyone
    put "$A/secret/f" nobody
}

narrow() {
    issue "$KEY" --rw "$TOP/web" --ro "$TOP/shared" "${@:2}"
    mount_as m2 "$KEY" "${1:-}"
}

@test "a read-only grant refuses at open, where a shell notices" {
    narrow
    status_is "$B" key "$KEY"
    for way in '>' '>>' '<>'; do
        assert_fails_with 'Permission denied' bash -c "echo x 1$way \$0" "$B/shared/f"
        assert_fails_with 'Permission denied' bash -c "echo x 1$way \$0" "$B/shared/new"
    done
    for name in shared/@data shared/@ephemeral/e shared/@sequential/s secret new; do
        assert_fails_with 'Permission denied' bash -c 'echo x >$0' "$B/$name"
    done
    assert_fails_with 'Permission denied' truncate --size 0 "$B/shared/f"
    assert_fails_with 'Permission denied' coord set "$B/shared/f" x
    assert_fails_with 'Permission denied' mv "$B/shared/f" "$B/web"
    is_absent "$B/secret/f"
    assert_holds "$B/shared/f" everyone
    status_is "$B" unsent 0
}

@test "inside its grant, all works as with any key" {
    narrow
    cp -a "$PROJECT/docs" "$B/web"
    sed -i s/key/KEY/ "$B/web/docs/keys.md"
    put "$B/web/@sequential/job-" 1
    put "$B/web/@ephemeral/me" up
    coord lock "$B/web/lock" -- coord create -p "$B/web/a/b" 1
    expire_session "$B"
    put "$B/web/after" 'a new session'
    settle
    diff -r "$A/web" "$B/web"
}

@test "a watcher hears of its grants alone" {
    narrow
    record_changes --recursive "$B"
    put "$A/secret/g" new
    put "$A/beside" new
    mv "$A/secret/g" "$A/web/arrived"
    eventually has "$B/web/arrived" new
    mv "$A/shared/f" "$A/secret/left"
    assert_events "$A/web" 'MOVED_TO arrived' 'DELETE f'
}

@test "a narrower grant takes files out of a live mount, and a wider one brings them in" {
    narrow stale_reads
    head -c 100000 /dev/urandom >"$A/shared/large"
    settle
    cmp {"$A","$B"}/shared/large
    cd "$B/shared"
    key grant "$KEY" --rw "$TOP/web" --ro "$TOP/secret"
    eventually lists "$B" secret web
    run ! cat f large
    assert_output $'cat: f: No such file or directory\ncat: large: No such file or directory'
    cd /
    assert_holds "$B/secret/f" nobody
    put "$B/web/f" 'the same session'
}

@test "a grant that takes a lock away stops its holder first, and shows nothing of it meanwhile" {
    narrow stale_reads,session_timeout=3
    put "$B/web/lock" private
    join_lock_queue "$B/web/lock" first
    local holder=$!
    eventually has granted first
    key grant "$KEY" --ro "$TOP/shared"
    eventually has_ended $holder
    run ! cat "$B/web/lock"
    flock "$A/web/lock" true
    eventually lists "$B" shared
}

@test "binding a key to a user takes away what that user may not read, even from root" {
    narrow
    head -c 100000 /dev/urandom >"$A/web/large"
    put "$A/web/small" private
    chmod 600 "$A"/web/{small,large}
    chown 1000 "$A/web"
    settle
    cat "$B"/web/{small,large} >/dev/null
    key grant "$KEY" --uid 1000
    for name in small large; do
        eventually assert_fails_with 'Permission denied' cat "$B/web/$name"
        assert_fails_with 'Permission denied' bash -c 'echo x >$0' "$B/web/$name"
    done
    install -m 444 /etc/hostname "$B/web/own"
    assert_equal "$(stat --format '%u %g %a' "$B/web/own")" '1000 1000 444'
}

@test "a revocation empties the mount, even with stale_reads, and a new key fills it again" {
    narrow stale_reads,session_timeout=1
    assert_holds "$B/shared/f" everyone
    exec {shared}<"$B/shared"
    key revoke "$KEY"
    eventually assert_fails_with 'Key has been revoked' cat "$B/shared/f"
    assert_fails_with 'Key has been revoked' ls "$ROOT_B"
    run ! cat "/dev/fd/$shared/f"
    assert_fails_with 'Key has been revoked' put "$B/web/f" x
    exec {shared}<&-
    status_is "$ROOT_B" serving no
    issue "$KEY"
    eventually has "$B/shared/f" everyone
    put "$B/web/f" again
}

@test "root= mounts one subtree, with events, locks and coord" {
    remount m2 "root=$TOP/web/"
    record_changes "$ROOT_B"
    put "$A/web/f" 1
    put "$A/beside" 1
    assert_events "$A/web" 'CREATE f' 'CLOSE_WRITE,CLOSE f'
    coord lock "$ROOT_B/lock" -- coord create -p "$ROOT_B/a/b" 2
    eventually has "$A/web/a/b" 2
    assert_equal "$(stat --format %i "$ROOT_B")" "$(stat --format %i "$A/web")"

    exec {moved}<"$ROOT_B/a"
    mv "$A/web/a" "$A/secret"
    eventually lists "$ROOT_B" f lock marker
    put "$A/secret/a/c" outside
    put "$A/web/f" 3
    eventually has "$ROOT_B/f" 3
    exec {moved}<&-
}

@test "root= follows its path when another directory takes it" {
    remount m2 "root=$TOP/web,session_timeout=1"
    printf 'mv %s %s\n' "$A/web" "$A/old" "$A/shared" "$A/web" | coord txn
    eventually has "$ROOT_B/f" everyone
    rm -r "$A/web"
    eventually lists "$ROOT_B"
    assert_fails_with 'No such file' put "$ROOT_B/f" lost
    mv "$A/secret" "$A/web"
    eventually has "$ROOT_B/f" nobody
    put "$ROOT_B/g" found
    eventually has "$A/web/g" found
}

@test "an upgrade keeps a narrow mount's subtree, open files and quota" {
    coord quota "$A/web" 100K
    narrow "root=$TOP/web"
    exec {file}>"$ROOT_B/f"
    cluster upgrade m2 {file}>&-
    echo kept >&$file
    exec {file}>&-
    eventually has "$A/web/f" kept
    put "$A/web/g" later
    eventually lists "$ROOT_B" f g
    assert_fails_with 'Disk quota exceeded' bash -c 'printf %200000s "" >$0' "$ROOT_B/large"
}

@test "a root that is missing, hidden or no directory is refused" {
    issue "$KEY" --rw "$TOP/web" --ro "$TOP/shared"
    mkdir point
    for root in web/missing secret shared/f; do
        assert_refuses "cannot mount $TOP/$root: the tree has no such root" \
            coordfs "$SERVERS" point -o "keys=$PWD/$KEY,root=$TOP/$root"
    done
    assert_refuses 'root must be a path' coordfs "$SERVERS" point -o root=web
}
