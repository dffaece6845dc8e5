#!/usr/bin/env bats
# A reader gets one whole version, however it reads and however late other callers are scheduled.
# A round rewrites a file 36 times. `make test-large` sets ROUNDS to 7, the most that `versions` can tell apart.

load ../helpers

: "${ROUNDS:=3}"
export LAST=$((1 + 36 * ROUNDS))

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
        background versions "${reader%:*}" "${!mount}/f" $LAST >"$reader.seen"
        readers+=($!)
    done
    for last in $(seq 37 36 $LAST); do
        versions write "${!1}/f" $((last - 35)) "$last"
        for reader in "${@:2}"; do eventually grep -qx "$last" "$reader.seen"; done
    done
    wait_for "${readers[@]}"
}

# append_under_readers takes the same arguments, and appends.
append_under_readers() {
    local reader mount
    touch "${!1}/f"
    versions append "${!1}/f" 1
    settle
    for reader in "${@:2}"; do
        mount=${reader#*:}
        background versions "${reader%:*}" "${!mount}/f" 301 appended >/dev/null
    done
    versions append "${!1}/f" 300
    wait_for "${BACKGROUND_PIDS[@]}"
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
    background bash -c 'while chmod 644 "$0" && chmod 664 "$0"; do :; done' "$C/f"
    rewrite_under_readers A sendfile:C mmap:C
}

@test "nor when the file is also replaced by renames" {
    versions write "$A/f" 1 1
    settle
    for kind in sendfile sendfile mmap; do background versions $kind "$C/f" $LAST >/dev/null; done
    bash -ec 'for n in $(seq 2 3 $LAST); do
                  versions write "$0.new" $n $n
                  mv "$0.new" "$0"
                  versions write "$0" $((n + 1)) $((n + 2))
              done' "$A/f"
    wait_for "${BACKGROUND_PIDS[@]}"
}

@test "nor when it is removed and made again" {
    for kind in sendfile sendfile mmap; do background versions $kind "$C/f" $LAST removed >/dev/null; done
    bash -ec 'for n in $(seq 2 3 $LAST); do
                  rm -f "$0"
                  versions write "$0" $n $((n + 2))
              done' "$A/f"
    wait_for "${BACKGROUND_PIDS[@]}"
}

@test "nor do they on the writer's own mount" {
    rewrite_under_readers C sendfile:C mmap:C
}

@test "nor when a writer there is slow to act on its truncating open" {
    versions write "$C/f" 2 2
    for kind in sendfile sendfile mmap; do background versions $kind "$C/f" 6 >/dev/null; done
    nice versions write "$C/f" 2 3
    nice versions write "$C/f" 5 6
    wait_for "${BACKGROUND_PIDS[@]}"
}

@test "nor when it is slow to act on truncate(2)" {
    printf abcdef >"$C/f"
    background python3 -c 'import os, sys, time
seen = b""
while seen != b"a":
    copy, file = os.memfd_create("copy"), os.open(sys.argv[1], os.O_RDONLY)
    os.sendfile(copy, file, 0, 100)
    seen = os.pread(copy, 100, 0)
    assert seen in (b"abcdef", b"abc", b"a"), seen
    os.close(file)
    os.close(copy)
    print(flush=True)
    time.sleep(0.01)' "$C/f" >rounds
    eventually has_lines rounds 1
    nice python3 -c 'import os, sys; os.truncate(sys.argv[1], 3); os.truncate(sys.argv[1], 1)' "$C/f"
    wait $!
}

@test "appends are met whole on the appender's own mount" {
    append_under_readers C sendfile:C mmap:C
}

@test "also when another host appends too" {
    touch "$A/f"
    settle
    background versions sendfile "$C/f" $((ROUNDS * 250)) appended >/dev/null
    background bash -ec 'for _ in $(seq "$1"); do versions append "$0" 1; done' "$A/f" $((ROUNDS * 100))
    versions append "$C/f" $((ROUNDS * 150))
    wait_for "${BACKGROUND_PIDS[@]}"
}

@test "fstat never gives less than was read, which tail -f would take for a truncation" {
    append_under_readers A read:B sendfile:B
}

# Sets modes on A, and has another user try each on C after a sync.
assert_new_modes_hold() {
    python3 - "$A/f" "$C" <<'PYTHON'
import os, sys
os.chdir(sys.argv[2])
directory = os.open(".", os.O_RDONLY)
for mode in [0o644, 0o666] * 100:
    os.chmod(sys.argv[1], mode)
    os.fsync(directory)
    os.seteuid(65534)
    assert os.access("f", os.W_OK, effective_ids=True) == (mode == 0o666), oct(mode)
    os.seteuid(0)
PYTHON
}

# bats test_tags=root
@test "a new mode holds after sync, although readers of an old version keep calling fstat" {
    echo old >"$A/f"
    settle
    for reader in 1 2 3; do
        background python3 -c 'import os, sys
file = os.open(sys.argv[1], os.O_RDONLY)
print(flush=True)
while True:
    os.fstat(file)' "$C/f" >ready$reader
        eventually has_lines ready$reader 1
    done
    echo newer >"$A/f"
    assert_new_modes_hold
}

# bats test_tags=root
@test "and although the file is being written without pause" {
    echo old >"$A/f"
    settle
    for flags in O_APPEND O_WRONLY O_TRUNC; do
        background python3 -c 'import os, sys
while True:
    file = os.open(sys.argv[1], os.O_WRONLY | getattr(os, sys.argv[2]))
    for _ in range(0 if sys.argv[2] == "O_TRUNC" else 1000):
        os.write(file, b"x")
    os.close(file)' "$C/f" $flags
        assert_new_modes_hold
        kill $!
    done
}
