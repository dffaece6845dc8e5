#!/usr/bin/env bats
# An open file is one version, however slow its reader, and no reader delays anybody.

load ../helpers

setup_file() {
    cluster_up
}

# read_slowly WAY: readers on B open files, and read none or some of each in that way. A and B then
# change the files in every way, and others read the new versions, before the first readers go on.
read_slowly() {
    python3 - "$1" "$A" "$B" <<'PYTHON'
import itertools, mmap, os, pathlib, sys, time
from typing import Callable

way, remote, local = sys.argv[1], pathlib.Path(sys.argv[2]), pathlib.Path(sys.argv[3])
OLD = b"a" * 150_000
Reader = Callable[[int], bytes]  # Gives the next bytes, up to that many.

def by_read(file: int) -> Reader:
    return lambda count: os.read(file, count)

def by_sendfile(file: int) -> Reader:
    def read(count: int) -> bytes:
        with open(os.memfd_create("copy"), "rb") as copy:
            return os.pread(copy.fileno(), os.sendfile(copy.fileno(), file, None, count), 0)
    return read

def by_private_mapping(file: int) -> Reader:
    return by_mapping(file, mmap.MAP_PRIVATE)

def by_mapping(file: int, flags: int = mmap.MAP_SHARED) -> Reader:
    return mmap.mmap(file, 0, flags, mmap.PROT_READ).read

def edit(path: pathlib.Path) -> None:
    with path.open("r+b") as file:
        file.write(b"b" * 100_000)

def replace(path: pathlib.Path) -> None:
    path.with_name("next").write_bytes(b"b")
    path.with_name("next").rename(path)

def remake(path: pathlib.Path) -> None:
    path.unlink()
    path.write_bytes(b"b")

def rewrite_and_append(path: pathlib.Path) -> None:
    path.write_bytes(b"b" * len(OLD))
    with path.open("ab") as file:
        file.write(b"c")

changes: dict[str, tuple[Callable[[pathlib.Path], object], bytes]] = {
    "shorter": (lambda path: path.write_bytes(b"b"), b"b"),
    "as-long": (lambda path: path.write_bytes(b"b" * len(OLD)), b"b" * len(OLD)),
    "longer": (lambda path: path.write_bytes(b"b" * 200_000), b"b" * 200_000),
    "truncated": (lambda path: os.truncate(path, 5), OLD[:5]),
    "edited": (edit, b"b" * 100_000 + OLD[100_000:]),
    "replaced": (replace, b"b"),
    "remade": (remake, b"b"),
    "appended-to-the-next": (rewrite_and_append, b"b" * len(OLD) + b"c"),
}

def sync(top: pathlib.Path) -> None:
    os.fsync(os.open(top, os.O_RDONLY))

def read_rest(read: Reader) -> bytes:
    return b"".join(iter(lambda: read(1 << 16), b""))

begin: Callable[[int], Reader] = globals()[f"by_{way}"]
readers = []
for change, writer, head in itertools.product(changes, (remote, local), (0, 5000)):
    name = f"{change}-{writer.parent.name}-{head}"
    (local / name).write_bytes(OLD)
    file = os.open(local / name, os.O_RDONLY)
    read = begin(file)
    readers.append((name, change, writer, file, read, read(head) if head else b""))
sync(remote)
time.sleep(0.3)  # The readers' slowness.
for name, change, writer, file, read, got in readers:
    make_change, new = changes[change]
    make_change(writer / name)
    sync(local)
    assert read_rest(begin(os.open(local / name, os.O_RDONLY))) == new, f"{name}: the new version"
    assert os.fstat(file).st_size == len(OLD), f"{name}: fstat gives {os.fstat(file).st_size}"
    got += read_rest(read)
    assert got == OLD, f"{name}: {len(got)} bytes of {set(got)}"
    assert os.lseek(file, 0, os.SEEK_END) == len(OLD), f"{name}: the end"
    assert (local / name).stat().st_size == len(new), f"{name}: stat"
PYTHON
}

@test "a slow reader keeps its version and its size, through every kind of change on any host" {
    read_slowly read
}

@test "so does sendfile" {
    read_slowly sendfile
}

@test "so does a private mapping" {
    read_slowly private_mapping
}

@test "so does a shared one" {
    read_slowly mapping
}

# busybox cat uses sendfile, whose pages wait in the pipe. The larger file also blocks in the call.
@test "pages that wait in a pipe are not changed by a later version" {
    mkfifo pipe
    for size in 40 500000; do
        for writer in "$A" "$B"; do
            head -c $size /dev/urandom | tee expected >"$A/f"
            settle
            background bash -c 'exec busybox cat "$0" >pipe' "$B/f"
            exec 5<pipe
            eventually read -rt 0 -u 5
            put "$writer/f" short
            settle
            assert_equal "$(busybox cat "$B/f")" short
            cmp expected - <&5
            exec 5<&-
        done
    done
}

@test "one thread can have twenty versions open, each with its own size" {
    python3 - "$A" "$B" <<'PYTHON'
import os, pathlib, sys
files = {}
for size in range(20_000, 0, -1000):
    pathlib.Path(sys.argv[1], "f").write_bytes(b"%5d" % size * (size // 5))
    os.fsync(os.open(sys.argv[2], os.O_RDONLY))
    files[size] = os.open(f"{sys.argv[2]}/f", os.O_RDONLY)
for size, file in files.items():
    assert os.fstat(file).st_size == size, (size, os.fstat(file).st_size)
    assert os.read(file, 1 << 20) == b"%5d" % size * (size // 5), size
PYTHON
}

@test "a program runs on while another host rewrites its binary, and the next run is the new one" {
    mkfifo go
    install /bin/dash "$A/program"
    settle
    background "$B/program" -c ': >started; read -r x <go
                                case $((6 * 7)) in 42) printf "%s\n" "${0##*/}" ;; esac' "a/old" >said
    eventually test -e started
    cat /bin/echo >"$A/program"
    settle
    assert_equal "$("$B/program" new)" new
    echo >go
    wait $!
    assert_holds said old
}

@test "it can also run itself again, through /proc/self/exe" {
    cp "$(command -v dash)" "$A/program"
    settle
    run "$B/program" -c 'cp /bin/ls "$0/program"; sync "$1"; /proc/self/exe -c "echo child"
                         exec /proc/self/exe -c "echo self"' "$A" "$B"
    assert_output $'child\nself'
}

@test "a descriptor that is opened again keeps its version, and its size" {
    printf old >"$A/f"
    settle
    exec 5<"$B/f"
    printf 'a longer value' >"$A/f"
    settle
    for path in /dev/fd/5 /dev/stdin /proc/self/fd/5 "/proc/$BASHPID/fd/5"; do
        assert_equal "$path $(cat "$path" <&5) $(busybox cat "$path" <&5)" "$path old old"
    done
    python3 -c 'import os; os.open("/dev/fd/5", os.O_RDONLY); assert os.fstat(5).st_size == 3'
    assert_holds "$B/f" 'a longer value'
}

@test "a script that is rewritten while it runs is read to its own end, by every shell" {
    mkfifo go
    for shell in bash dash zsh 'busybox sh'; do
        rm -f started
        printf ': >started; read -r x <go\n#%020000d\necho old\n' 0 >"$A/script"
        settle
        # shellcheck disable=SC2086 # A shell may be two words.
        background $shell "$B/script" >said
        eventually test -e started
        printf '#%030000d\necho new\n' 0 >"$A/script"
        settle
        assert_equal "$($shell "$B/script")" new
        echo >go
        wait $!
        assert_holds said old
    done
}

# Rounds with an idle reader alternate with rounds without, so a busy machine slows both alike.
@test "a reader that has opened or mapped a file, and does nothing, delays no writer or reader" {
    python3 - "$A/f" <<'PYTHON'
import mmap, os, pathlib, socket, statistics, sys, time
path = pathlib.Path(sys.argv[1])
path.write_text("first")
ours, theirs = socket.socketpair()
if os.fork() == 0:
    ours.close()
    held: list[object] = []
    while way := theirs.recv(1):
        if way != b"-":
            held.append(file := os.open(path, os.O_RDONLY))
        if way == b"m":
            held.append(mmap.mmap(file, 0, mmap.MAP_PRIVATE, mmap.PROT_READ))
        theirs.send(b".")
    os._exit(0)
seconds: dict[bytes, list[float]] = {b"-": [], b"o": [], b"m": []}
for turn in range(1, 46):
    way = list(seconds)[turn % 3]
    ours.send(way)
    ours.recv(1)
    start = time.monotonic()
    path.write_text("x" * turn)
    path.chmod(0o600 + turn % 2 * 0o44)
    assert path.stat().st_size == len(path.read_text()) == turn
    seconds[way].append(time.monotonic() - start)
alone = statistics.median(seconds[b"-"])
assert all(min(beside) < alone + 0.02 for beside in seconds.values()), seconds
PYTHON
}

# What must not be lost with a version

has_events() {
    (($(grep -c "^$2" "$1") >= $3))
}

@test "watches that were set on different versions of a file hear all its later changes" {
    echo 0 >"$A/f"
    for n in 1 2 3 4; do
        drain_events "$B"
        rmdir "$ROOT_C"/*.drained
        EVENTS=watch$n record_events --event close_write,attrib,delete_self "$B/f"
        start_calls open "$B/f" rdonly read 1 pause
        readers+=($!)
        if ((n % 2)); then put "$A/f" $n; else put "$B/f" $n; fi
        for ((watch = 1; watch <= n; watch++)); do
            eventually has_events watch$watch CLOSE_WRITE $((n - watch + 1))
        done
        assert_holds "$B/f" $n
    done
    chmod 600 "$A/f"
    for n in 1 2 3 4; do eventually has_events watch$n ATTRIB 1; done
    for pid in "${readers[@]}"; do finish_calls "$pid"; done
    rm "$A/f"
    for n in 1 2 3 4; do eventually has_events watch$n DELETE_SELF 1; done
}

# bats test_tags=root
@test "a bind of one file follows rewrites and appends, and takes writes" {
    echo 1 >"$A/f"
    settle
    touch bound
    mount --bind "$B/f" bound
    for value in 22 4444 3; do
        put "$A/f" $value
        settle
        ((value == 4444)) || assert_holds "$B/f" $value
        assert_equal "$(stat -c %s bound) $(cat bound) $(busybox cat bound)" "$((${#value} + 1)) $value $value"
    done
    put bound mine
    cat >>bound <<<more
    settle
    cat >>"$A/f" <<<theirs
    settle
    for file in bound "$B/f" "$C/f"; do assert_holds "$file" $'mine\nmore\ntheirs'; done
    umount bound
}

@test "tail -f follows appends from every host, while others open the file" {
    echo rewritten >"$A/log"
    echo start >"$A/log"
    settle
    background tail -f --sleep-interval 0.02 "$B/log" >followed 2>&1
    eventually has followed start
    for mount in A B C B A; do
        echo "$mount" >>"${!mount}/log"
        settle
        eventually cmp -s "$B/log" followed
    done
    assert_equal "$(xargs <followed)" 'start A B C B A'
}

@test "all versions of a file have one inode number, and one lock" {
    echo old >"$A/f"
    settle
    number=$(stat -c %i "$A/f")
    exec 5<"$B/f"
    for writer in "$A" "$B"; do
        put "$writer/f" new
        settle
        assert_equal "$(stat -c %i - "$A/f" "$B/f" <&5 | sort -u)" "$number"
        assert_equal "$(find "$B" -name f -printf %i)" "$number"
    done
    flock 5
    put "$A/f" newer
    settle
    run -1 flock --nonblock "$B/f" true
    run -1 flock --nonblock "$C/f" true
    exec 5<&-
}
