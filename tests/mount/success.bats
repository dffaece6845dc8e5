#!/usr/bin/env bats
# A command that ends with status 0 has published what it wrote, and nobody has seen a part of it.

load ../helpers

setup_file() {
    cluster_up --netns
}

SHELLS=(bash dash zsh 'busybox sh')

# Each writer puts "new" in the file $0, makes the local file $1, and ends once the local file `go`
# exists. None would notice an error from close().
SCRIPT='exec >"$0" || exit; echo new; : >"$1"; until [ -e go ]; do sleep 0.05 >/dev/null; done'
WRITERS=(bash dash zsh busybox python perl)

write_as() {
    case $1 in
    busybox) exec busybox sh -c "$SCRIPT" "${@:2}" ;;
    python) exec python3 -Sc 'import os, sys, time
os.write(os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_TRUNC), b"new\n")
open(sys.argv[2], "w").close()
while not os.path.exists("go"):
    time.sleep(0.05)' "${@:2}" ;;
    perl) exec perl -MPOSIX -e 'open F, ">", $ARGV[0] or die; syswrite F, "new\n" or die; open G, ">", $ARGV[1];
                                select undef, undef, undef, 0.05 until -e "go"; _exit 0' "${@:2}" ;;
    *) exec "$1" -c "$SCRIPT" "${@:2}" ;;
    esac
}

any_has_ended() {
    local pid
    for pid; do has_ended "$pid" && return; done
    return 1
}

# A cluster for one test. A sanitizer must not hold on to what the daemon has freed.
own_cluster() {
    ASAN_OPTIONS=$ASAN_OPTIONS:quarantine_size_mb=1 cluster_up --port 7300 "$@"
}

# Outages, the quota and the depth

@test "a host that is cut off fails at open(), and does not undo a later write when it is back" {
    remount m2 session_timeout=1
    echo old >"$A/f"
    touch go
    settle
    cat "$B/f"
    cluster cut m2
    for writer in "${WRITERS[@]}"; do
        for name in f new; do background write_as "$writer" "$B/$name" opened 2>>errors; done
    done
    for pid in "${BACKGROUND_PIDS[@]}"; do
        eventually has_ended "$pid"
        wait "$pid" && fail "a writer succeeded"
    done
    is_absent opened
    put "$A/f" fix
    cluster heal
    eventually put "$B/after" x
    settle
    assert_holds "$C/f" fix
    assert_lists "$C" after f
}

@test "after open() and write(), a publish outwaits the session, even in a process that is exiting" {
    remount m2 session_timeout=1
    for writer in "${WRITERS[@]}"; do echo old >"$A/$writer-old"; done
    settle
    for writer in "${WRITERS[@]}"; do
        for name in "$writer"-{old,new}; do
            background write_as "$writer" "$B/$name" "$name.written"
            eventually test -e "$name.written"
        done
    done
    put "$B/@ephemeral/session" x
    eventually test -e "$A/session"
    cluster cut m2
    touch go
    eventually is_absent "$A/session"
    run ! within 1 any_has_ended "${BACKGROUND_PIDS[@]}"
    cluster heal
    wait_for "${BACKGROUND_PIDS[@]}"
    settle
    for writer in "${WRITERS[@]}"; do
        for name in "$writer"-{old,new}; do assert_holds "$C/$name" new; done
    done
    status_is "$B" unsent 0
}

fill_up() {
    local size n
    for size in 1000000 30000 1000; do
        for n in {1..50}; do head -c $size /dev/zero >"$1/filler-$size-$n" || break; done
    done 2>/dev/null
}

@test "a publish is not refused for a quota that others used up after its write()" {
    own_cluster --serve-flags '--quota 16M'
    echo old >"$A/old"
    settle
    value=$(printf '%0100000d' 7)
    for name in old new @sequential/item-; do
        start_calls open "$B/$name" wronly,creat,trunc write "$value" pause close
    done
    untraced fill_up "$A"
    for pid in "${BACKGROUND_PIDS[@]}"; do finish_calls "$pid"; done
    settle
    for file in "$C"/{old,new,item-*}; do has "$file" "$value" || fail "$file is not whole"; done
    assert_fails_with 'No space left' put "$B/more" "$value"
}

write_and_note() {
    printf '%0900000d' 7 2>/dev/null >"$1/$2" && echo "$2" >>succeeded
    return 0
}

@test "of writers that race for the last of the quota, those that succeed have published" {
    own_cluster --serve-flags '--quota 16M'
    for mount in A B C; do
        for n in {1..9}; do background write_and_note "${!mount}" "$mount$n"; done
    done
    wait_for "${BACKGROUND_PIDS[@]}"
    settle
    assert_equal "$(sort succeeded)" "$(find "$A" -size 900000c -printf '%f\n' | sort)"
    has_lines succeeded 5
}

@test "nor is it refused because its directory has been moved to the greatest depth" {
    deepest=$(printf 'n/%.0s' {1..254})d
    mkdir -p "$A/d" "$A/${deepest%d}"
    settle
    start_calls open "$B/d/f" wronly,creat write new pause close
    mv "$A/d" "$A/$deepest" || deepest=d
    finish_calls $!
    settle
    assert_holds "$C/$deepest/f" new
}

@test "a directory in which another host is writing a new file cannot be removed or replaced" {
    mkdir "$A"/{plain,exclusive,ephemeral,sequential,spare}
    settle
    start_calls open "$B/plain/f" wronly,creat,trunc write new pause close
    start_calls open "$B/exclusive/f" wronly,creat,excl write new pause close
    start_calls open "$B/ephemeral/@ephemeral/f" wronly,creat write new pause close
    start_calls open "$B/sequential/@sequential/f" wronly,creat write new pause close
    for dir in plain exclusive ephemeral sequential; do
        assert_fails_with 'not empty' rmdir "$A/$dir"
        assert_fails_with 'not empty' mv -T "$A/spare" "$A/$dir"
    done
    for pid in "${BACKGROUND_PIDS[@]}"; do finish_calls "$pid"; done
    settle
    for dir in plain exclusive ephemeral sequential; do assert_holds "$C/$dir"/f* new; done
}

@test "but it can once that writer has been killed" {
    mkdir "$A/d"
    settle
    start_calls open "$B/d/f" wronly,creat,trunc write half pause
    kill -KILL $!
    eventually rmdir "$A/d"
}

@test "a value past the limit fails its command and keeps the old one, however it is made" {
    echo start >sparse
    truncate --size 3M sparse
    echo old >"$A/f"
    for script in 'cp sparse "$0"' 'cp --sparse=never sparse "$0"' 'busybox cp sparse "$0"' \
        'cat sparse >"$0"' 'dd if=sparse of="$0" bs=64k conv=sparse' 'truncate --size 3M "$0"' \
        'calls open "$0" wronly,trunc write start truncate 3000000' \
        'calls open "$0" wronly,trunc write start seek 3000000 write end'; do
        run ! bash -c "$script" "$A/f"
        sync "$B"
        has "$B/f" old || fail "$script changed the file"
    done
}

# Those who share a descriptor

# hand_over_with COMMAND...: the command opens the file $A/f, writes "parent", leaves the descriptor
# to another process, closes its own, and makes the local file `closed`. The other process writes
# "child" when the FIFO `go` is written. The command ends after both.
hand_over_with() {
    local version
    rm -f go closed
    mkfifo go
    put "$A/f" old
    version=$(attribute "$A/f" version)
    background "$@" "$A/f"
    eventually test -e closed
    settle
    assert_holds "$A/f" old
    assert_holds "$B/f" old
    echo >go
    wait $!
    sync "$B"
    assert_holds "$B/f" $'parent\nchild'
    assert_equal "$(attribute "$B/f" version)" $((version + 1))
}

@test "a draft is whole when the last process that shares it closes it, in every shell" {
    for shell in "${SHELLS[@]}"; do
        # shellcheck disable=SC2086 # A shell may be two words.
        hand_over_with $shell -c 'exec 5>"$0"; echo parent >&5; { read -r x <go; echo child >&5; } &
                                  exec 5>&-; : >closed; wait'
    done
}

@test "and when Python or Perl opens the file for a child, and closes it at once" {
    hand_over_with python3 -c 'import subprocess, sys
with open(sys.argv[1], "w") as file:
    print("parent", file=file, flush=True)
    child = subprocess.Popen(["sh", "-c", "read -r x <go; echo child"], stdout=file)
open("closed", "w").close()
sys.exit(child.wait())'
    hand_over_with perl -e 'open F, ">", $ARGV[0] or die; syswrite F, "parent\n";
                            unless (fork) { open STDOUT, ">&F"; exec "read -r x <go; echo child" }
                            close F; open G, ">closed"; wait'
}

@test "and when the descriptor has gone over a socket to an older process, which has written" {
    hand_over_with python3 -c 'import os, socket, sys
ours, theirs = socket.socketpair()
if os.fork() != 0:
    _, (file,), _, _ = socket.recv_fds(theirs, 1, 1)
    os.write(file, b"parent\n")
    theirs.send(b".")
    os.wait()
    open("go").read()
    os.write(file, b"child\n")
else:
    file = os.open(sys.argv[1], os.O_WRONLY | os.O_TRUNC)
    socket.send_fds(ours, [b"."], [file])
    ours.recv(1)
    os.close(file)
    open("closed", "w").close()'
}

@test "what is written to a file that was moved out of sight during an outage is not lost" {
    mkdir "$A/from" "$A/to"
    echo old >"$A/from/rewritten"
    echo old >"$A/from/appended"
    settle
    exec 7>"$B/from/rewritten" 8>>"$B/from/appended"
    echo new >&7
    cluster cut m2
    eventually eval '! grep -qx state=connected "$B/@status"'
    mv "$A"/from/* "$A/to" 7>&- 8>&-
    cluster heal
    eventually lists "$B/from"
    echo more >&8
    exec 7>&- 8>&-
    eventually has "$A/to/rewritten" new
    eventually has "$A/to/appended" $'old\nmore'
}

@test "a helper's death discards nothing, whether it wrote or not" {
    for shell in "${SHELLS[@]}"; do
        for helper in 'yes | head -n 1 >/dev/null' 'sleep 600 & kill -KILL $!; wait' \
            'timeout 0.01 sleep 600' 'sh -c "echo helper; kill -KILL \$\$"'; do
            for script in "echo first; $helper; echo last" "echo first; $helper; exit 0"; do
                $shell -c "$script" >expected 2>/dev/null
                echo old >"$A/f"
                $shell -c "exec >\"\$0\" 2>/dev/null; $script" "$A/f"
                sync "$B"
                cmp expected "$B/f" || fail "$shell: $script"
            done
        done
    done
}

@test "nor does it when the command's caller opened the file, and the command wrote nothing" {
    for shell in "${SHELLS[@]}"; do
        echo old >"$A/f"
        $shell -c 'sh -c "sleep 600 & kill -KILL \$!; wait; exit 0" >"$0"' "$A/f"
        sync "$B"
        assert_holds "$B/f" ''
    done
}

@test "a job that is killed as a whole publishes nothing, in any language" {
    for writer in "${WRITERS[@]}"; do
        echo old >"$A/$writer"
        background write_as "$writer" "$A/$writer" "$writer.written"
        eventually test -e "$writer.written"
        kill -KILL -- -$!
        eventually eval "! pgrep --pgroup $! >/dev/null"
    done
    put "$A/after" x
    settle
    for writer in "${WRITERS[@]}"; do assert_holds "$B/$writer" old; done
}

# Others on the writer's host

has_seen_a_part() {
    settle
    grep -qs half read.* "$B"/*
}

@test "nobody sees a part of a draft, whatever others on its host do to the file" {
    echo old >"$A/old"
    for name in old read locked renamed appended; do
        start_calls open "$A/$name" wronly,creat,trunc write half pause write ' and half' close
    done
    writers=("${BACKGROUND_PIDS[@]}")
    background cat "$A/old" >read.old
    eventually has read.old old
    background cat "$A/read" >read.new 2>/dev/null
    background flock "$A/locked" true
    background mv "$A/renamed" "$A/moved" 2>/dev/null
    background bash -c 'echo more >>"$0"' "$A/appended"
    run ! within 3 has_seen_a_part
    for pid in "${writers[@]}"; do finish_calls "$pid"; done
    for pid in "${BACKGROUND_PIDS[@]}"; do eventually has_ended "$pid"; done
    settle
    assert_equal "$(grep -l '^half and half' "$B"/* | wc -l)" 5
}

@test "a replacement and an append that overlap on one host both succeed, and each publishes" {
    echo old >"$A/f"
    start_calls open "$A/f" wronly,trunc pause write new close
    cat >>"$A/f" <<<appended
    sync "$B"
    assert_holds "$B/f" $'old\nappended'
    finish_calls $!
    sync "$B"
    assert_holds "$B/f" new
}

@test "calls on a descriptor succeed after another host has removed its file, as on a disk" {
    python3 - "$A" "$B" <<'PYTHON'
import os, sys
remover, top = sys.argv[1:]
for flags in os.O_RDONLY, os.O_RDWR, os.O_WRONLY | os.O_TRUNC:
    for hears in False, True:
        open(f"{top}/f", "w").close()
        os.fsync(os.open(remover, os.O_RDONLY))
        file = os.open(f"{top}/f", flags)
        os.unlink(f"{remover}/f")
        if hears:
            os.fsync(os.open(top, os.O_RDONLY))
        os.fchmod(file, 0o600)
        os.fchown(file, os.getuid() or 1, os.getgid() or 1)
        os.utime(file, (1, 1))
        os.fstat(file)
        os.close(file)
PYTHON
    settle
    assert_lists "$C"
}

# Signals

@test "a signal that has a handler fails no commit, with SA_RESTART or without" {
    settle
    background python3 -c 'import os, signal, sys, time
from typing import Callable

def call_under_timer(call: Callable[[], object], interrupts: bool) -> None:
    if os.fork() == 0:
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.siginterrupt(signal.SIGALRM, interrupts)
        print("ready", flush=True)
        while not os.path.exists("go"):
            time.sleep(0.05)
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        call()
        os._exit(0)

for interrupts in False, True:
    top = f"{sys.argv[1]}/{interrupts}"
    os.mkdir(top)
    for name in "removed", "renamed", "changed", "log":
        open(f"{top}/{name}", "w").close()
    call_under_timer(lambda: os.mkdir(f"{top}/dir"), interrupts)
    call_under_timer(lambda: os.symlink("x", f"{top}/link"), interrupts)
    call_under_timer(lambda: os.unlink(f"{top}/removed"), interrupts)
    call_under_timer(lambda: os.rename(f"{top}/renamed", f"{top}/moved"), interrupts)
    call_under_timer(lambda: os.chmod(f"{top}/changed", 0o600), interrupts)
    call_under_timer(lambda: os.write(os.open(f"{top}/log", os.O_WRONLY | os.O_APPEND), b"once"), interrupts)
sys.exit(any([os.wait()[1] for _ in range(12)]))' "$B" >ready
    python=$!
    eventually has_lines ready 12
    start_calls open "$B/closed" wronly,creat write new pause close
    start_calls open "$B/synced" wronly,creat write new pause fsync
    start_calls open "$B/appended" wronly,creat,append pause write new
    start_calls pause open "$B/opened" wronly,creat,excl write new close
    callers=("${BACKGROUND_PIDS[@]:1}")
    cluster cut m2
    touch go
    kill -CONT "${callers[@]}"
    run ! within 1 eval 'kill -ALRM "${callers[@]}"; any_has_ended "${callers[@]}"'
    cluster heal
    wait_for "$python"
    for pid in "${callers[@]}"; do eventually has_ended "$pid" && wait "$pid"; done
    settle
    for name in closed synced appended opened; do assert_holds "$C/$name" new; done
    for dir in False True; do
        assert_lists "$C/$dir" changed dir link log moved
        assert_holds "$C/$dir/log" once
    done
}

# bats test_tags=root
@test "a signal without one still ends a waiting writer, even of a user in 2,000 groups" {
    remount m2 session_timeout=60
    chmod 777 "$A"
    settle
    for signal in KILL TERM; do
        background setpriv --reuid 65534 --groups "$(seq -s , 100001 102000)" \
            calls open "$B/$signal" wronly,creat write new pause close
        eventually is_paused $!
    done
    cluster cut m2
    kill -CONT "${BACKGROUND_PIDS[@]}"
    for pid in "${BACKGROUND_PIDS[@]}"; do eventually is_waiting_for_mount "$pid"; done
    kill -KILL "${BACKGROUND_PIDS[0]}"
    kill -TERM "${BACKGROUND_PIDS[1]}"
    for pid in "${BACKGROUND_PIDS[@]}"; do eventually has_ended "$pid"; done
}

# Pid files

@test "what is written through a locked descriptor is published once the writer pauses" {
    for lock in 'flock exclusive' 'fcntl setlk wrlck 0 0' 'fcntl ofd-setlk wrlck 0 0'; do
        for before in missing 'a longer value'; do
            file=pid${#BACKGROUND_PIDS[@]}
            [[ $before == missing ]] || echo "$before" >"$A/$file"
            # shellcheck disable=SC2086 # A lock is several words.
            start_calls open "$A/$file" rdwr,creat $lock truncate 0 write 123 pause write 45 pause
            eventually has "$B/$file" 123
            advance_calls $!
            eventually has "$B/$file" 12345
        done
    done
}

@test "also when flock(1) took the lock for a shell" {
    for shell in "${SHELLS[@]}"; do
        # shellcheck disable=SC2086 # A shell may be two words.
        background $shell -c 'exec 9>"$0"; flock 9; echo $$ >&9; exec sleep 600' "$A/$shell"
        eventually has "$B/$shell" $!
    done
}

# coord set --run

@test "coord set --run stores a command's output when the command has succeeded, and no sooner" {
    echo old >"$A/f"
    mkfifo go
    background coord set --run "$A/f" -- sh -c 'echo first; : >started; read -r x <go; echo last'
    eventually test -e started
    settle
    assert_holds "$B/f" old
    echo >go
    wait $!
    settle
    assert_holds "$B/f" $'first\nlast'
}

@test "and keeps the old value if it fails, is killed, is missing or says too much" {
    echo old >"$A/f"
    run -7 coord set --run "$A/f" -- sh -c 'echo half; exit 7'
    run ! coord set --run "$A/f" -- sh -c 'echo half; kill -KILL $$'
    run ! coord set --run "$A/f" -- ./missing
    run ! coord set --run "$A/f" -- head -c 2000000 /dev/zero
    settle
    assert_holds "$B/f" old
}

# Memory

memory_mb() {
    awk '/^VmRSS/ { print int($2 / 1024) }' "/proc/$(cluster pid m1)/status"
}

# ThreadSanitizer's shadow is several times the daemon's memory, so only other builds can be judged.
has_memory_below() {
    ldd "$COORD_BIN/coordfs" | grep -q libtsan || (($(memory_mb) < $1))
}

@test "files that came through drop boxes are freed when they are removed" {
    own_cluster --embedded
    before=$(memory_mb)
    python3 - "$A" <<'PYTHON'
import os, sys
os.chdir(sys.argv[1])
for n in range(100):
    for box in "@ephemeral", "@sequential", "@ephemeral/@sequential", "@held":
        with open(f"{box}/job-{n}-", "wb") as file:
            file.write(bytes(300_000))
        for name in os.listdir() if box != "@held" else []:
            try:
                os.unlink(name)
            except FileNotFoundError:
                assert name == f"job-{n - 1}-", name  # The held file has gone by itself.
PYTHON
    eventually has_memory_below $((before + 20)) || fail "from $before to $(memory_mb) MB"
}

# hoard_as_nobody STATEMENT has a user run a Python statement 400 times, and keep what it opened.
# The daemon must stay small, and serve other users.
hoard_as_nobody() {
    own_cluster --embedded
    chmod 777 "$A"
    before=$(memory_mb)
    background python3 -c 'import contextlib, os, pathlib, signal, sys
os.chdir(sys.argv[1])
os.setuid(65534)
for n in range(400):
    with contextlib.suppress(OSError):
        exec(sys.argv[2])
signal.raise_signal(signal.SIGSTOP)' "$A" "$1"
    within 60 is_paused $!
    has_memory_below $((before + 200)) || fail "from $before to $(memory_mb) MB"
    setpriv --reuid 1000 sh -c 'head -c 1000000 /dev/zero >"$0"' "$A/other"
    cmp "$A/other" <(head -c 1000000 /dev/zero)
}

# bats test_tags=root
@test "one user's drafts cannot grow the daemon, or keep others from writing" {
    hoard_as_nobody 'os.write(os.open(str(n), os.O_WRONLY | os.O_CREAT), b"x" * (1 << 20))'
}

# bats test_tags=root
@test "nor can sparse ones" {
    hoard_as_nobody 'os.pwrite(os.open(str(n), os.O_WRONLY | os.O_CREAT), b"x", (1 << 20) - 1)'
}

# bats test_tags=root
@test "nor ones that have shrunk" {
    hoard_as_nobody 'fd = os.open(str(n), os.O_WRONLY | os.O_CREAT); os.write(fd, b"x" * (1 << 20)); os.ftruncate(fd, 1)'
}

# bats test_tags=root
@test "nor the old versions that a user keeps open" {
    hoard_as_nobody 'pathlib.Path("f").write_bytes(b"%8d" % n * 100_000); os.read(os.open("f", os.O_RDONLY), 1)'
}
