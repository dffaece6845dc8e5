#!/usr/bin/env bats
# The coordfs command: when it returns, how it fails, fstab and containers.

load ../helpers

setup_file() {
    cluster_up --mounts 1
}

setup() {
    common_setup
    mkdir point
    POINT=$PWD/point HERE=$PWD/point${TREE_TOP%/}/${A##*/}
    echo setting >"$A/conf"
}

teardown() {
    while umount --no-canonicalize --lazy "$POINT" 2>/dev/null; do :; done
    common_teardown
}

# mount_here [OPTIONS]
mount_here() {
    coordfs "$SERVERS" "$POINT" -o "insecure${1:+,$1}" 3>&- 4>&-
}

# Returns once the mount has given up waiting for another daemon.
kill_daemon() {
    local daemon
    daemon=$(pgrep --oldest --full "^coordfs .* $POINT")
    kill -KILL "$daemon"
    eventually eval '[[ $(ls "$POINT" 2>&1) == *"not connected" ]]'
}

# mount(8) finds a helper for the type fuse.coordfs, which runs coordfs from a fixed PATH.
mount_from_fstab() {
    echo "$1 $POINT fuse.coordfs $2 0 0" >fstab
    unshare --mount sh -c 'mount --bind "$COORD_BIN" /usr/local/bin && mount --fstab fstab "$0" &&
                           { cat "$1/conf"; umount "$0"; }' "$POINT" "$HERE" 3>&- 4>&-
}

@test "coordfs returns once the mount is usable, and umount ends it" {
    mount_here
    assert_holds "$HERE/conf" setting
    umount "$POINT"
    eventually eval '! pgrep --full "^coordfs .* $POINT"'
}

@test "a relative mount point works" {
    coordfs "$SERVERS" point -o insecure 3>&- 4>&-
    record_changes "$HERE"
    assert_events "$A"
}

@test "one server in the list is enough" {
    coordfs "127.0.0.1:1,$(cluster address s2)" "$POINT" -o insecure 3>&- 4>&-
    assert_holds "$HERE/conf" setting
}

@test "a dead mount is cleared by the next one" {
    mount_here session_timeout=1
    kill_daemon
    mount_here
    assert_holds "$HERE/conf" setting
    assert_equal "$(grep -c " $POINT " /proc/self/mountinfo)" 1
}

# bats test_tags=root
@test "a container that binds the parent as a slave gets the restarted mount" {
    mkdir inside
    mount --bind --make-shared "$PWD" "$PWD"
    mount_here session_timeout=1
    background unshare --mount --propagation slave sh -c 'mount --rbind "$PWD" inside && exec sleep 600'
    conf=$PWD/inside/point/${A##*/}/conf
    eventually nsenter --target $! --mount grep -qsx setting "$conf"
    kill_daemon
    mount_here
    nsenter --target $! --mount grep -x setting "$conf"
}

# bats test_tags=root
@test "it mounts over another mount, as it must over an automounter's placeholder" {
    mount -t tmpfs systemd-1 "$POINT"
    mount_here
    assert_holds "$HERE/conf" setting
}

# bats test_tags=root
@test "an fstab line works, with the options that boot scripts add" {
    run mount_from_fstab "$SERVERS" insecure,_netdev,nofail,noauto,x-systemd.automount,session_timeout=5
    assert_success
    assert_output setting
}

# bats test_tags=root
@test "with the servers down, an fstab line fails in bounded time" {
    started=$SECONDS
    run ! mount_from_fstab 127.0.0.1:1 insecure,_netdev,nofail,session_timeout=1
    assert_output --partial 127.0.0.1:1
    ((SECONDS - started < 15))
}

@test "an unreachable cluster gets one line that names the cause, and no mount" {
    assert_refuses '127.0.0.1:1.*refused' coordfs 127.0.0.1:1 "$POINT" -o insecure,session_timeout=1
    run ! findmnt "$POINT"
}

@test "a mistyped socket or config file gets one line that says so, and no mount" {
    assert_refuses "$PWD/typo.conf: No such file" coordfs "$PWD/typo.conf" "$POINT" -o session_timeout=1
    assert_refuses "'typo.conf' .* no file has that name" coordfs typo.conf "$POINT"
    printf '[mount]\nservers = %s\n' "$CLUSTER_DIR/s1" >conf
    assert_refuses '/s1: it is a directory, not a socket' coordfs conf "$POINT" -o session_timeout=1
    run ! findmnt "$POINT"
}

@test "a cluster without a quorum gets one line, and no mount" {
    cluster kill s1 s2
    eventually eval 'admin status 2>&1 | grep -q role=electing'
    # Given all servers, the line would be about whichever was tried last.
    assert_refuses 'leader|quorum' coordfs "$(cluster address s3)" "$POINT" -o insecure,session_timeout=1
    assert_refuses 'cannot reach the cluster' coordfs "$SERVERS" "$POINT" -o insecure,session_timeout=1
    run ! findmnt "$POINT"
}

@test "bad arguments get one line that names the cause" {
    assert_refuses 'SERVERS|MOUNTPOINT' coordfs "$SERVERS"
    assert_refuses 'nonsense' coordfs "$SERVERS" "$POINT" -o insecure --nonsense
    assert_refuses 'nonsense' coordfs "$SERVERS" "$POINT" -o insecure,nonsense
    assert_refuses 'session_timeout' coordfs "$SERVERS" "$POINT" -o insecure,session_timeout=0
    assert_refuses 'session_timeout' coordfs "$SERVERS" "$POINT" -o insecure,session_timeout=soon
    assert_refuses 'lock_loss' coordfs "$SERVERS" "$POINT" -o insecure,lock_loss=maybe
    assert_refuses 'insecure' coordfs "$SERVERS" "$POINT"
    assert_refuses '/run/nowhere' coordfs "$SERVERS" "$POINT" -o keys=/run/nowhere
    assert_refuses '/run/nowhere' coordfs "$SERVERS" /run/nowhere -o insecure
    assert_refuses '127.0.0.1:99999' coordfs 127.0.0.1:99999 "$POINT" -o insecure
}

# bats test_tags=root
@test "a missing /dev/fuse gets one line that names it" {
    assert_refuses /dev/fuse unshare --mount sh -c 'mount -t tmpfs tmpfs /dev && exec "$@"' - \
        coordfs "$SERVERS" "$POINT" -o insecure
}

# bats test_tags=root
@test "mount(8) resumes the mount of a daemon that has crashed" {
    mount_here
    exec 5<"$HERE"
    kill -KILL "$(pgrep --oldest --full "^coordfs .* $POINT")"
    echo "$SERVERS $POINT fuse.coordfs $MOUNT_KEYS 0 0" >fstab
    mount --bind "$COORD_BIN" /usr/local/bin
    run mount --fstab fstab "$POINT" 3>&- 4>&- 5<&-
    umount --lazy /usr/local/bin
    assert_success
    assert_holds /dev/fd/5/conf setting
}
