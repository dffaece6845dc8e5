#!/usr/bin/env bats
# One command that has a file open several times ends with what a disk would hold.
# shellcheck disable=SC2016 # The scripts are for another shell.

load ../helpers

setup_file() {
    cluster_up --netns
}

# leaves VALUE SCRIPT runs the script on $0, first for a new file and then for one that exists.
leaves() {
    rm -f "$A/new"
    : >"$A/old"
    for name in new old; do
        bash -ec "$2" "$A/$name"
        sync "$B"
        assert_holds "$B/$name" "$1"
    done
}

@test "a truncating open that writes nothing does not undo its command's other writes" {
    leaves out 'sh -c "echo out" >"$0" 2>"$0"'
    leaves err 'sh -c "echo err >&2" >"$0" 2>"$0"'
    leaves err 'sh -c "echo err >&2" >"$0" 2>>"$0"'
    leaves pid 'exec 9>"$0"; echo pid >"$0"; exec 9>&-'
    leaves pid 'exec 9>"$0"; echo pid >>"$0"; exec 9>&-'
}

@test "a rewrite keeps what its own command has appended meanwhile" {
    leaves $'a\nb\nc' '{ echo a; echo b >>"$0"; sh -c "echo c >>$0"; } >"$0"'
}

@test "an append goes after what its own command has edited in place" {
    leaves $'header\nentry' 'exec 3<>"$0"; echo header >&3; echo entry >>"$0"'
    leaves $'header\nentry' 'echo old >"$0"; exec 3<>"$0"; echo header >&3; sh -c "echo entry >>$0"'
    leaves $'old\nmore\nentry' 'echo old >"$0"; exec 3<>"$0"; read -r <&3; echo more >&3; echo entry >>"$0"'
}

@test "appends that race to follow a truncating open all land" {
    echo old >"$A/f"
    python3 - "$A/f" <<'PYTHON'
import os, sys, threading
def append(file):
    start.wait()
    os.write(file, b"x")
for _ in range(10):
    with open(sys.argv[1], "w"):
        files = [os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND) for _ in range(8)]
        start = threading.Barrier(len(files))
        threads = [threading.Thread(target=append, args=[file]) for file in files]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert open(sys.argv[1]).read() == "x" * 8
PYTHON
}

@test "an appender keeps its bytes and its offset when the file is removed" {
    python3 - "$A/f" <<'PYTHON'
import os, sys
for sizes in [10], [9000], [200, 200]:
    open(sys.argv[1], "w").close()
    file = os.open(sys.argv[1], os.O_RDWR | os.O_APPEND)
    for size in sizes:
        os.write(file, b"x" * size)
    os.unlink(sys.argv[1])
    for count in range(1, 200):
        os.write(file, b"y")
        assert os.lseek(file, 0, os.SEEK_CUR) == sum(sizes) + count, sizes
    assert os.pread(file, 10000, 0) == b"x" * sum(sizes) + b"y" * count, sizes
PYTHON
}

@test "an appender's offset is right after it has changed the file's mode" {
    python3 - "$A/f" <<'PYTHON'
import os, sys
for access in os.O_RDWR, os.O_WRONLY:
    open(sys.argv[1], "w").close()
    file = os.open(sys.argv[1], access | os.O_APPEND)
    for size, end in (10, 10), (9000, 9010), (1, 9011):
        os.write(file, b"x" * size)
        assert os.lseek(file, 0, os.SEEK_CUR) == end, (access, size)
        os.fchmod(file, 0o600)
PYTHON
}

@test "an append under a lock repeats nothing that a rival creator wrote" {
    leaves $'one\ntwo' 'exec 8>>"$0" 9>>"$0"; echo one >&8; flock 9; echo two >&9'
}

@test "a lock that flock(1) takes brings its shell's other descriptors up to date" {
    echo 1 >"$A/f"
    sync "$B"
    bash -ec 'exec 8<"$0" 9<"$0"; echo 2 >"$1"; flock 9; cat <&8' "$A/f" "$B/f" >said
    assert_holds said 2
}

@test "a write with O_SYNC or O_DSYNC is published in the call" {
    python3 - "$A/f" "$B" <<'PYTHON'
import os, sys
for flag in os.O_SYNC, os.O_DSYNC:
    file = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_TRUNC | flag)
    os.write(file, b"%d" % flag)
    os.fsync(os.open(sys.argv[2], os.O_RDONLY))
    assert open(f"{sys.argv[2]}/f").read() == str(flag)
PYTHON
}

# shows_no_part SCRIPT: the script prints the lines a and b, and calls `peek` between them.
shows_no_part() {
    echo old >"$A/f"
    peek="sync $B; cat $B/f >seen" bash -ec "$1" >"$A/f"
    assert_holds seen old
    sync "$B"
    assert_holds "$B/f" $'a\nb'
}

@test "an append to /dev/stdout shows nobody a part of its command's output" {
    shows_no_part 'echo a; printf b >>/dev/stdout; eval "$peek"; echo >>/dev/stdout'
    shows_no_part 'echo a >>/dev/stdout; eval "$peek"; echo b >>/dev/stdout'
    shows_no_part 'echo a | tee -a /dev/fd/3 3>&1 >/dev/null; eval "$peek"; echo b >>/dev/fd/1'
}

@test "nor does make, which sets O_APPEND on its output" {
    printf 'all:\n\t@echo a; $(peek); echo b\n' >Makefile
    shows_no_part 'MAKEFLAGS= MAKELEVEL= make'
}

@test "the end of a lock publishes what its holder wrote through another descriptor" {
    for ending in 'flock --unlock 9' 'exec 9<&-'; do
        echo old >"$A/f"
        bash -ec 'exec 9<"$0"; flock 9; exec 8<>"$0"; echo new >&8
                  eval "$2"; flock "$1" cat "$1" >seen' "$A/f" "$B/f" "$ending"
        assert_holds seen new
    done
}

# bats test_tags=root
@test "a rewrite through a bind of one file does not wait for those who keep it open" {
    echo old >"$A/f"
    touch bound
    unshare --mount bash -ec 'mount --bind "$0" bound; exec 3>>bound 4<>bound
                              echo new >bound; sync "$1"; cat "$1/f" >seen' "$A/f" "$B"
    assert_holds seen new
}
