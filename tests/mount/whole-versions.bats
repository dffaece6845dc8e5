#!/usr/bin/env bats
# A reader gets one whole version, however it reads and however late other callers are scheduled.

load ../helpers

# The callers on C act on some of its replies late.
setup_file() {
    cluster_up
    cluster stop m3
    HOST_ENV=LD_PRELOAD=$BUILD/tests/mount/late_replies.so \
        ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 cluster start m3
}

# rewrite_under_readers WRITER KIND:MOUNT... rewrites a file while each reader loops on its mount.
rewrite_under_readers() {
    local reader mount last readers=()
    versions write "${!1}/f" 1 1
    settle
    for reader in "${@:2}"; do
        mount=${reader#*:}
        background versions "${reader%:*}" "${!mount}/f" 253 >"$reader.seen"
        readers+=($!)
    done
    for last in {37..253..36}; do
        versions write "${!1}/f" $((last - 35)) "$last"
        for reader in "${@:2}"; do eventually grep -qx "$last" "$reader.seen"; done
    done
    wait_for "${readers[@]}"
}

@test "read never meets an empty, partial or mixed file, from 1 byte to 1 MiB" {
    rewrite_under_readers A read:A read:B
}

@test "nor does sendfile" {
    rewrite_under_readers A sendfile:B sendfile:C
}

@test "nor does mmap" {
    rewrite_under_readers A mmap:B mmap:C
}

@test "nor do all three at once" {
    rewrite_under_readers A read:C sendfile:C mmap:C
}

@test "nor do they while the file's mode is being set" {
    touch "$C/f"
    background bash -c 'while chmod 644 "$0"; do :; done' "$C/f"
    rewrite_under_readers A sendfile:C mmap:C
}

@test "nor do they on the writer's own mount" {
    rewrite_under_readers C sendfile:C mmap:C
}
