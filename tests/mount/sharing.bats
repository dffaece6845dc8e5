#!/usr/bin/env bats
# Several processes, threads or users meet on one file, and none loses or learns what it should not.

load ../helpers

setup_file() {
    cluster_up
}

@test "a killed child that never wrote does not cost the file" {
    for round in {1..10}; do
        bash -c '{ /bin/echo a; yes | head -n 1; echo b; } >"$0" 2>&1' "$A/f$round"
    done
    settle
    for round in {1..10}; do assert_holds "$B/f$round" $'a\ny\nb'; done
}

@test "an edit after another host's append gives ESTALE" {
    printf one >"$A/f"
    start_calls open "$A/f" rdwr read 100 pause write AAA
    printf BBB >>"$B/f"
    settle
    run ! finish_calls $!
    assert_holds said $'one\nwrite: ESTALE'
    assert_holds "$A/f" oneBBB
}

@test "so does emptying a file that was read before another host wrote it" {
    printf 1 >"$A/f"
    start_calls open "$A/f" rdwr read 100 pause truncate 0
    printf 100 >"$B/f"
    settle
    run ! finish_calls $!
    assert_holds said $'1\ntruncate: ESTALE'
    assert_holds "$A/f" 100
}

@test "a truncating open does not wipe what its host writes afterwards" {
    echo old | tee "$A/pid" "$A/log"
    bash -c '(flock 9; echo new >"$0") 9>"$0"' "$A/pid"
    bash -c 'sh -c "echo more >>\$0" "$0" >"$0"' "$A/log"
    settle
    assert_holds "$B/pid" new
    assert_holds "$B/log" more
}

@test "close() waits for its commit although the process has the file open twice" {
    : >"$A/f"
    for other in '9>>' '9<>' '9>'; do
        bash -c "exec $other"'"$0"; echo "$2" >"$0"; sync "$1"; cat "$1"' "$A/f" "$B/f" "$other" >seen
        assert_holds seen "$other"
    done
}

@test "and although the thread that opened it has gone" {
    python3 - "$A/f" "$B" <<'PYTHON'
import os, sys, threading
path, directory, opened = sys.argv[1], os.open(sys.argv[2], os.O_RDONLY), []
for value in range(20):
    thread = threading.Thread(target=lambda: opened.append(os.open(path, os.O_WRONLY | os.O_CREAT)))
    thread.start()
    thread.join()
    os.write(opened[-1], b"%d" % value)
    os.close(opened[-1])
    os.fsync(directory)
    assert open(sys.argv[2] + "/f").read() == str(value)
PYTHON
}

@test "nobody else on its host reads or renames a new file before it is whole, nor does a lock show it" {
    start_calls open "$A/f" wronly,creat,trunc write half pause write ,rest close
    assert_lists "$A" f
    assert_fails_with 'No such file' cat "$A/f"
    assert_fails_with 'busy' mv "$A/f" "$A/g"
    flock --shared "$A/f" sh -c 'sync "$0"; cat "$0" >seen' "$B/f"
    assert_holds seen ''
    finish_calls $!
    settle
    assert_holds "$B/f" half,rest
}

@test "the command that writes a new file may rename it" {
    sh -c '{ echo whole; mv "$0.new" "$0"; } >"$0.new"' "$A/f"
    settle
    assert_lists "$B" f
    assert_holds "$B/f" whole
}

@test "a file from mktemp that is renamed while it is open arrives with its bytes" {
    echo old >"$A/f"
    bash -ec 'new=$(mktemp -p "$0"); exec >"$new"; echo new; mv "$new" "$0/f"; sync "$1"; cat "$1/f" >seen' "$A" "$B"
    assert_holds seen new
}

@test "and the rename fails if they cannot be published" {
    echo old | tee "$A/f" >"$A/new"
    run bash -c 'exec 3<>"$0/new"; read -r <&3; echo mine >&3; echo theirs >"$1/new"; mv "$0/new" "$0/f"' "$A" "$B"
    assert_failure
    assert_output --partial 'Stale file handle'
    assert_holds "$A/f" old
}

@test "a grant brings its holder up to date, and leaves another reader of that version alone" {
    printf old >"$A/f"
    settle
    exec 5<"$B/f"
    start_calls open "$B/f" rdonly pause flock shared size read 100
    printf newer >"$A/f"
    finish_calls $!
    assert_holds said $'5\nnewer'
    assert_equal "$(cat <&5)" old
}

@test "a process maps what it has written but not yet published" {
    head -c 1000 /dev/zero >"$B/f"
    settle
    run python3 - "$A/f" <<'PYTHON'
import mmap, os, sys
os.write(os.open(sys.argv[1], os.O_WRONLY | os.O_TRUNC), b"hello")
print(mmap.mmap(os.open(sys.argv[1], os.O_RDONLY), 5, mmap.MAP_PRIVATE)[:].decode())
PYTHON
    assert_output hello
}

@test "and copies all of it with sendfile, although the old version is shorter" {
    printf x >"$A/f"
    python3 - "$A/f" <<'PYTHON'
import os, shutil, sys
os.write(os.open(sys.argv[1], os.O_WRONLY | os.O_TRUNC), b"hello")
shutil.copyfile(sys.argv[1], "copy")
PYTHON
    assert_holds copy hello
}

has_shared_mappings() {
    printf '%s\n' 6.6 "$(uname -r)" | sort --version-sort --check=quiet
}

@test "a shared mapping reads and writes, or gives ENODEV before Linux 6.6" {
    echo hello >"$A/f"
    settle
    run python3 - "$B/f" <<'PYTHON'
import mmap, sys
with open(sys.argv[1], "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
    mapped[:5] = mapped[:5].upper()
PYTHON
    settle
    if has_shared_mappings; then
        assert_success
        assert_holds "$C/f" HELLO
    else
        assert_output --partial 'No such device'
        assert_holds "$C/f" hello
    fi
}

@test "a mapping that outlives its descriptor shows nobody the zeroes that it began with" {
    echo old >"$A/f"
    run python3 - "$A" "$B" <<'PYTHON'
import ctypes, mmap, os, sys
libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = ctypes.c_ssize_t
fd = os.open(sys.argv[1] + "/f", os.O_RDWR | os.O_TRUNC)
os.ftruncate(fd, 3)
at = libc.mmap(None, 3, mmap.PROT_WRITE, mmap.MAP_SHARED, fd, 0)
if at == -1:
    print(os.strerror(ctypes.get_errno()))
    sys.exit()
os.close(fd)
os.fsync(os.open(sys.argv[2], os.O_RDONLY))
print(open(sys.argv[2] + "/f").read())
ctypes.memmove(at, b"new", 3)
PYTHON
    if has_shared_mappings; then
        assert_output old
        eventually has "$B/f" new
    else
        assert_output 'No such device'
    fi
}

@test "each thread's fstat gives the size of its own version" {
    printf 12 >"$A/f"
    run python3 - "$A/f" <<'PYTHON'
import os, sys, threading
def rewrite_and_open() -> None:
    with open(sys.argv[1], "w") as file:
        file.write("12345")
    os.open(sys.argv[1], os.O_RDONLY)
old = os.open(sys.argv[1], os.O_RDONLY)
thread = threading.Thread(target=rewrite_and_open)
thread.start()
thread.join()
print(os.fstat(old).st_size, os.read(old, 100).decode())
PYTHON
    assert_output '2 12'
}

@test "a lease on one file does not hold up the events of others" {
    : >"$A/f"
    drain_events "$A"
    background python3 -c 'import fcntl, os, signal, sys
signal.signal(signal.SIGIO, signal.SIG_IGN)
fcntl.fcntl(os.open(sys.argv[1], os.O_RDONLY), fcntl.F_SETLEASE, fcntl.F_RDLCK)
signal.raise_signal(signal.SIGSTOP)' "$A/f"
    eventually is_paused $!
    record_events --event modify,create "$A"
    echo x >"$B/f"
    assert_events "$B" 'MODIFY f'
}

@test "the sticky bit holds against a name that another host has just taken" {
    chmod 1777 "$A"
    settle
    background setpriv --reuid=65534 --regid=65534 --clear-groups python3 -c 'import contextlib, os, sys
os.chdir(sys.argv[1])
while True:
    for call in lambda: os.symlink("mine", "mine"), lambda: os.rename("mine", "x"), lambda: os.unlink("x"):
        with contextlib.suppress(OSError):
            call()' "$A"
    python3 - "$B" <<'PYTHON'
import contextlib, os, sys
os.chdir(sys.argv[1])
directory, made = os.open(".", os.O_RDONLY), 0
while made < 50:
    with contextlib.suppress(FileExistsError):
        os.symlink("root", "x")
        made += 1
        os.fsync(directory)
        assert os.readlink("x") == "root"
        os.unlink("x")
PYTHON
}

# bats test_tags=root
@test "a read-only bind mount allows no transaction" {
    mkdir readonly
    mount --bind -o ro "$A" readonly
    run ! coord create readonly/f data
    umount readonly
    assert_output --partial 'Read-only file system'
}

@test "a reader sees all of a transaction or none of it" {
    printf 0 | tee "$A/a" "$A/b"
    settle
    background python3 -c 'import pathlib, sys
files, last = [pathlib.Path(sys.argv[1], name) for name in "ab"], 0
while last < 100:
    for file in files:
        value = int(file.read_text())
        assert value >= last, f"{file} has {value} after {last}"
        last = value' "$B"
    for n in {1..100}; do
        printf 'set %s %s\n' "$A/a" "$n" "$A/b" "$n" | coord txn >/dev/null
    done
    wait_for $!
}

@test "a program that is running cannot be opened for writing" {
    cp /bin/sleep "$A/program"
    background "$A/program" 600
    eventually test "/proc/$!/exe" -ef "$A/program"
    run ! calls open "$A/program" wronly,trunc
    assert_output 'open: ETXTBSY'
    settle
    cmp /bin/sleep "$B/program"
}
