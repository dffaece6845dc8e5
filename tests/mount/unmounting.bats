#!/usr/bin/env bats
# However a mount ends, the real files under its mount point are never touched,
# and nothing of it stays behind. Watchers are told, and no draft is lost.

load ../helpers

setup_file() {
    cluster_up --mounts 1
}

# Makes, rewrites, renames and removes the very names that lie under the mount point.
churn() {
    while :; do
        echo theirs >"$1/kept"
        chmod 600 "$1/kept"
        mv "$1/kept" "$1/moved"
        mkdir "$1/directory"
        echo theirs >"$1/directory/kept"
        rm -r "$1/moved" "$1/directory"
    done
}

has_no_process() {
    ! pgrep --session "$1" >/dev/null && ! pgrep --full "coordfs .*$CLUSTER_DIR/m2" >/dev/null
}

# Mounts over real files, ends the mount with the given steps while it is replaying a stream of
# changes, and checks that not one event reached those files.
end_mount_by() {
    local point=$CLUSTER_DIR/m2 under daemon step
    under=$point/${A##*/}
    mkdir -p "$under/directory"
    echo real | tee "$under/kept" "$under/directory/kept"
    EVENTS=real record_events --recursive --event create,modify,attrib,close_write,move,delete "$point"

    cluster start m2 -o session_timeout=2
    daemon=$(cluster pid m2)
    record_events "$under"
    EVENTS=told record_events --event unmount "$under"
    background churn "$A"
    eventually has_lines events 30
    for step; do
        case $step in
        kill-daemon) kill -KILL "$daemon" 2>/dev/null || has_ended "$daemon" ;;
        kill-helpers) pgrep --parent "$daemon" | xargs kill -KILL ;;
        terminate) kill -TERM "$daemon" && eventually has_ended "$daemon" ;;
        umount) umount --no-canonicalize "$point" ;;
        lazy-umount) umount --no-canonicalize --lazy "$point" ;;
        esac
    done
    eventually has_no_process "$daemon"

    run ! findmnt "$point"
    eventually grep -q UNMOUNT told
    EVENTS=real assert_events "$under"
    assert_equal "$(cat "$under/kept" "$under/directory/kept")" $'real\nreal'
}

@test "umount" {
    end_mount_by umount
}

@test "umount -l" {
    end_mount_by lazy-umount
}

@test "SIGTERM" {
    end_mount_by terminate
}

@test "kill -9, then umount" {
    end_mount_by kill-daemon umount
}

@test "kill -9, then umount -l" {
    end_mount_by kill-daemon lazy-umount
}

@test "umount -l, then kill -9" {
    end_mount_by lazy-umount kill-daemon
}

@test "kill -9 of the helpers, then of the daemon, then umount -l" {
    end_mount_by kill-helpers kill-daemon lazy-umount
}

@test "an open draft is saved and not published, and its writer gets an error" {
    put "$A/f" old
    for ending in 'umount --lazy "$CLUSTER_DIR/m2"' 'cluster kill -TERM m2'; do
        cluster start m2
        daemon=$(cluster pid m2)
        start_calls open "$B/f" wronly,trunc write "draft of $daemon" pause close
        eval "$ending"
        eventually has_ended "$daemon"
        finish_calls $! || :
        assert_holds said 'close: ENOTCONN'
        saved=$(grep -rlx "draft of $daemon" "$CLUSTER_DIR/m2.unsent")
        grep -qF "$saved" "$CLUSTER_DIR/m2.log"
        sync "$A"
        assert_holds "$A/f" old
    done
}
