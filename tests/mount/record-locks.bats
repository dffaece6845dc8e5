#!/usr/bin/env bats
# fcntl locks bind all hosts, through the queue, lease, fence and guard that flock has.
# differential.bats compares their ranges with a disk's.

load ../helpers

setup_file() {
    cluster_up --netns
}

setup() {
    common_setup
    printf 0 >"$A/f"
    settle
}

# join_with FILE CALL... starts `calls`, $!, and waits until it holds a lock or is queued for it.
join_with() {
    background calls open "$1" rdwr "${@:2}" pause
    eventually is_in_lock_queue "$1" $!
}

count_in_python() {
    python3 -c 'import fcntl, sys
for _ in range(30):
    with open(sys.argv[1], "r+") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        count = int(file.read())
        file.seek(0)
        file.write(str(count + 1))' "$1"
}

# One descriptor for all rounds, so that each grant must refresh it and each unlock must publish.
count_in_perl() {
    perl -MFcntl -e 'sub set { fcntl F, F_SETLKW, my $lock = pack "s s x4 q q i x4", $_[0], 0, 0, 0, 0 or die $! }
                     open F, "+<", $ARGV[0] or die;
                     for (1 .. 30) {
                         set F_WRLCK; sysseek F, 0, 0; sysread F, $count, 9 or die $!;
                         sysseek F, 0, 0; syswrite F, $count + 1 or die $!; set F_UNLCK;
                     }' "$1"
}

@test "Python's lockf and Perl's fcntl guard a counter on three hosts" {
    for mount in "$A" "$B" "$C"; do
        background count_in_python "$mount/f"
        background count_in_perl "$mount/f"
    done
    wait_for "${BACKGROUND_PIDS[@]}"
    settle
    assert_holds "$A/f" 180
}

@test "a grant brings the holder's open files up to date, at any offset and for any range" {
    for command in setlk ofd-setlk; do
        put "$B/f" 'the old value'
        start_calls open "$B/f" rdwr read 4 pause fcntl $command rdlck 1000 1 size read 11
        put "$A/f" 'the newer value'
        finish_calls $!
        assert_holds said $'the \n16\nnewer value'
    done
}

@test "also the holder's other descriptors of that file" {
    python3 - "$A/f" "$B/f" <<'PYTHON'
import fcntl, os, pathlib, sys
locked, other = os.open(sys.argv[2], os.O_RDWR), os.open(sys.argv[2], os.O_RDONLY)
os.read(other, 1)
pathlib.Path(sys.argv[1]).write_text("a new value")
fcntl.lockf(locked, fcntl.LOCK_EX)
assert os.pread(other, 9, 2) == b"new value"
PYTHON
}

@test "an unlock publishes first, as do a partial unlock, a downgrade, a close and an exit" {
    for release in 'fcntl setlk unlck 0 0 pause' 'fcntl setlk unlck 0 1 pause' \
        'fcntl setlk rdlck 0 0 pause' 'close pause' ''; do
        value="before $release"
        # shellcheck disable=SC2086 # A release is several words.
        start_calls open "$A/f" rdwr fcntl setlkw wrlck 0 0 pause truncate 0 write "$value" $release
        holder=$!
        background calls open "$B/f" rdonly fcntl setlkw rdlck 0 1 read 99 >next
        eventually is_in_lock_queue "$A/f" $!
        kill -CONT $holder
        eventually has next "$value"
        has_ended $holder || kill -KILL $holder
    done
}

@test "hosts that hold different ranges write them without undoing each other" {
    printf ........ >"$A/f"
    settle
    start_calls open "$A/f" rdwr fcntl setlk wrlck 0 4 write AAAA pause fcntl setlk unlck 0 4 close
    start_calls open "$B/f" rdwr fcntl setlk wrlck 4 4 seek 4 pause write BBBB fcntl setlk unlck 4 4 close
    for pid in "${BACKGROUND_PIDS[@]}"; do finish_calls "$pid"; done
    settle
    assert_holds "$C/f" AAAABBBB
}

@test "F_GETLK gives the range in the way on every host, and the holder's pid on its own" {
    start_calls open "$A/f" rdwr fcntl setlk wrlck 10 20 fcntl setlk unlck 15 5 pause
    assert_equal "$(calls open "$A/f" rdonly fcntl getlk rdlck 22 1)" "20 10 $!"
    assert_regex "$(calls open "$B/f" rdonly fcntl getlk rdlck 0 12)" '^10 5 '
    assert_equal "$(calls open "$B/f" rdonly fcntl getlk wrlck 15 5)" ''
}

@test "waiters are served in order, and a range that is free is granted past them" {
    join_with "$A/f" fcntl setlkw wrlck 0 10
    join_with "$B/f" fcntl ofd-setlkw wrlck 5 10
    join_with "$C/f" fcntl setlkw rdlck 9 1
    join_with "$A/f" fcntl setlkw wrlck 0 10
    calls open "$C/f" rdwr fcntl setlk wrlck 100 10
    for n in 0 1 2 3; do
        eventually is_paused "${BACKGROUND_PIDS[n]}"
        for pid in "${BACKGROUND_PIDS[@]:n+1}"; do run ! is_paused "$pid"; done
        finish_calls "${BACKGROUND_PIDS[n]}"
    done
}

@test "a waiter that an alarm interrupts, or that is killed, leaves the queue" {
    join_with "$A/f" fcntl setlkw wrlck 0 0
    holder=$!
    for signal in ALRM KILL; do
        join_with "$B/f" fcntl setlkw wrlck 0 0 >"said.$signal"
        kill -$signal $!
        eventually has_ended $!
    done
    assert_holds said.ALRM 'fcntl: EINTR'
    join_with "$C/f" fcntl setlkw wrlck 0 0
    eventually is_paused $holder
    finish_calls $holder
    eventually is_paused $!
}

has_taken_its_signals() {
    grep -q '^ShdPnd:.0*$' "/proc/$1/status"
}

# keeps_its_turn PYTHON_FUNCTION CALL...
keeps_its_turn() {
    local holder first signal
    start_calls open "$A/f" rdwr "${@:2}" pause
    holder=$!
    background python3 -c 'import fcntl, signal, sys
for number in signal.SIGCHLD, signal.SIGUSR1, signal.SIGALRM:
    signal.signal(number, lambda *_: None)
    signal.siginterrupt(number, False)
file = open(sys.argv[1], "r+")
getattr(fcntl, sys.argv[2])(file, fcntl.LOCK_EX)
print("granted", flush=True)' "$B/f" "$1" >first
    first=$!
    eventually is_in_lock_queue "$A/f" $first
    join_with "$C/f" "${@:2}"
    for signal in CHLD USR1 ALRM; do
        kill -$signal $first
        within 1 has_taken_its_signals $first || break # A mount may also leave it pending.
        eventually is_waiting_for_mount $first
    done
    finish_calls $holder
    eventually is_paused $!
    assert_holds first granted
}

@test "a handled signal does not cost an fcntl waiter its turn" {
    keeps_its_turn lockf fcntl setlkw wrlck 0 0
}

@test "nor a flock waiter" {
    keeps_its_turn flock flock exclusive
}

# have_own_fences EXCLUSIVE SHARED: one release grants three shared locks at once.
have_own_fences() {
    local exclusive shared mount pid fences
    read -ra exclusive <<<"$1"
    read -ra shared <<<"$2"
    start_calls open "$A/f" rdwr "${exclusive[@]}" pause
    fences=("$(attribute "$A/f" fence)")
    for mount in "$B" "$C" "$A"; do join_with "$mount/f" "${shared[@]}"; done
    finish_calls "${BACKGROUND_PIDS[0]}"
    for pid in "${BACKGROUND_PIDS[@]:1}"; do eventually is_paused "$pid"; done
    for mount in "$B" "$C" "$A"; do fences+=("$(attribute "$mount/f" fence)"); done
    ((fences[0] < fences[1] && fences[1] < fences[2] && fences[2] < fences[3])) || fail "${fences[*]}"
}

@test "shared fcntl grants have fences of their own, which rise in their order" {
    have_own_fences 'fcntl setlk wrlck 0 0' 'fcntl setlkw rdlck 0 0'
}

@test "so do shared flock grants" {
    have_own_fences 'flock exclusive' 'flock shared'
}

@test "and those of coord lock --shared on one host" {
    join_lock_queue "$A/f" holder
    for _ in 1 2 3; do
        background coord lock --shared "$B/f" -- sh -c 'echo "$COORD_FENCE" >>fences; exec sleep 600'
        eventually is_in_lock_queue "$A/f" $!
    done
    touch holder.done
    eventually has_lines fences 3
    assert_equal "$(sort -u fences | wc -l)" 3
}

# Many processes on one server, because each range costs a commit.
@test "a session's ranges are bounded: one more gives ENOLCK, costs no lock, and hinders no other host" {
    cluster_up --port 7300 --servers 1 --mounts 2
    background python3 -c 'import errno, fcntl, os, signal, sys
for n in range(64):
    if os.fork() == 0:
        file, start = os.open(f"{sys.argv[1]}/{n}", os.O_RDWR | os.O_CREAT), 0
        try:
            for start in range(0, 4000, 2):
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, start)
            os.write(1, b"unbounded 0 0\n")
        except OSError as error:
            os.write(1, f"{errno.errorcode[error.errno]} {start // 2} {n}\n".encode())
        signal.pause()
signal.pause()' "$A" >held
    holders=$!
    within 120 has_lines held 64
    assert_equal "$(cut -d ' ' -f 1 held | sort -u)" ENOLCK
    total=$(awk '{ total += $2 } END { print total }' held)
    ((total > 1000 && total <= 65536)) || fail "$total ranges were granted"
    read -r _ count name < <(sort -k 2nr held)
    sync "$B"
    for start in 0 $((2 * count - 2)); do
        assert_fails_with EAGAIN calls open "$B/$name" rdwr fcntl setlk wrlck "$start" 1
    done
    calls open "$B/$name" rdwr fcntl setlk wrlck $((2 * count)) 1
    kill -KILL -- -$holders
    eventually calls open "$A/$name" rdwr fcntl setlk wrlck 0 0
}

# Losing a lock

@test "an fcntl holder that is cut off is stopped before its successor starts, with its children" {
    remount m1 session_timeout=3
    background python3 -c 'import fcntl, subprocess, sys
file = open(sys.argv[1], "r+")
fcntl.lockf(file, fcntl.LOCK_EX, 1)
subprocess.run(["bash", "-c", "trap \"\" TERM; while :; do sleep 0.05; done & echo $! >child; wait"])' "$A/f"
    holder=$!
    eventually test -s child
    start_calls open "$A/f" rdwr fcntl ofd-setlk wrlck 1 1 pause
    ofd_holder=$!
    start_calls open "$A/f" rdwr fcntl setlk wrlck 2 1 fcntl setlk unlck 2 1 pause
    cluster cut m1
    timeout 20 calls open "$B/f" rdwr fcntl setlkw wrlck 0 0
    for pid in $holder "$(<child)" $ofd_holder; do has_ended "$pid" || fail "$pid still runs"; done
    is_paused $! || fail "a process that had unlocked was stopped"
}

# loses_only_its_own_write CALL...
loses_only_its_own_write() {
    local name
    remount m1 session_timeout=2
    echo old | tee "$A/old" "$A/guarded"
    start_calls open "$A/f" rdwr "${@}" open "$A/guarded" wronly,trunc write stale pause
    for name in old new; do start_calls open "$A/$name" wronly,creat,trunc write kept pause close; done
    cluster cut m1
    timeout 20 calls open "$B/f" rdwr "${@}"
    cluster heal
    finish_calls "${BACKGROUND_PIDS[1]}"
    finish_calls "${BACKGROUND_PIDS[2]}"
    settle
    for name in old new; do assert_holds "$C/$name" kept; done
    assert_holds "$C/guarded" old
}

@test "a lost fcntl lock costs its holder's write, and diverts nobody else's" {
    loses_only_its_own_write fcntl setlkw wrlck 0 0
}

@test "so does a lost flock" {
    loses_only_its_own_write flock exclusive
}

# SQLite

insert_rows() {
    local n
    for n in {1..15}; do echo "INSERT INTO t VALUES ('$2 $n', randomblob(500));"; done |
        sqlite3 -bail -cmd '.timeout 60000' -cmd "PRAGMA journal_mode = $2" "$1" >/dev/null
}

@test "three hosts write one SQLite file, in each mode of the rollback journal" {
    for mode in delete truncate persist; do
        sqlite3 "$A/$mode.db" 'CREATE TABLE t (name, padding); CREATE INDEX names ON t (name)'
        settle
        for mount in "$A" "$B" "$C"; do background insert_rows "$mount/$mode.db" $mode; done
        wait_for "${BACKGROUND_PIDS[@]: -3}"
        assert_equal "$(sqlite3 "$B/$mode.db" 'SELECT count(*) FROM t; PRAGMA integrity_check')" $'45\nok'
    done
}

@test "a transaction whose writer is killed is rolled back by another host" {
    sqlite3 "$A/db" "CREATE TABLE t (v); INSERT INTO t VALUES ('committed')"
    background python3 -c 'import signal, sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.executescript("PRAGMA cache_size = 2; BEGIN; DELETE FROM t; INSERT INTO t VALUES (randomblob(200000))")
signal.raise_signal(signal.SIGSTOP)' "$A/db"
    eventually is_paused $!
    settle
    assert_fails_with 'database is locked' sqlite3 "$B/db" 'DELETE FROM t'
    kill -KILL $!
    assert_equal "$(sqlite3 -cmd '.timeout 20000' "$B/db" 'SELECT * FROM t; PRAGMA integrity_check')" $'committed\nok'
}

@test "WAL mode fails with an error, loses no committed row, and leaves the file sound" {
    sqlite3 "$A/db" 'CREATE TABLE t (v); INSERT INTO t VALUES (0)'
    settle
    python3 - "$A" "$B" "$C" <<'PYTHON'
import os, sqlite3, sys
connections = [sqlite3.connect(f"{top}/db", timeout=0, isolation_level=None) for top in sys.argv[1:]]
for db in connections:
    try:
        db.execute("PRAGMA journal_mode = WAL").fetchall()
        sys.exit("WAL mode was turned on")
    except sqlite3.OperationalError:
        pass
for value, db in enumerate(connections * 3, 1):
    db.execute("INSERT INTO t VALUES (?)", (value,))
    assert not os.path.exists(sys.argv[1] + "/db-wal")
PYTHON
    assert_equal "$(sqlite3 "$C/db" 'SELECT * FROM t; PRAGMA integrity_check')" "$(seq 0 9)"$'\nok'
}

@test "a database that is copied here in WAL mode gives an error, until it is converted" {
    sqlite3 local.db 'PRAGMA journal_mode = WAL; CREATE TABLE t (v); INSERT INTO t VALUES (0)'
    cp local.db "$A/db"
    run ! sqlite3 "$A/db" 'INSERT INTO t VALUES (1)'
    cmp local.db "$A/db"
    sqlite3 "$A/db" 'PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = DELETE'
    settle
    assert_equal "$(sqlite3 "$B/db" 'SELECT * FROM t; PRAGMA integrity_check')" $'0\nok'
}
