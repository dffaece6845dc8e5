#!/usr/bin/env bats
# Hosts use a path while another host changes it, or just after, with no fault in the network.

load ../helpers

setup_file() {
    cluster_up --netns --mount-options session_timeout=30
}

@test "without any fault, no write is lost that follows another host's rename or swap at once" {
    python3 - "$A" "$B" "$C" <<'PYTHON'
import itertools, os, pathlib, sys

def read(top: pathlib.Path, name: str) -> str:
    directory = os.open(top, os.O_RDONLY)
    os.fsync(directory)
    os.close(directory)
    return (top / name).read_text()

hosts = [pathlib.Path(top) for top in sys.argv[1:]]
for name in "de":
    (hosts[0] / name).mkdir()
    (hosts[0] / name / "f").write_text("old")
(hosts[0] / "link").symlink_to("d")
for turn, (first, second) in enumerate(list(itertools.permutations(hosts, 2)) * 10):
    old, new = ("de", "ed")[turn % 2]
    before = read(first, f"{old}/f")
    (first / "next").symlink_to(new)
    read(second, "link/f")
    (first / "next").rename(first / "link")
    (second / "link/f").write_text(f"swapped {turn}")
    assert (read(first, f"{old}/f"), read(first, f"{new}/f")) == (before, f"swapped {turn}"), turn
    (first / new / "f").rename(first / new / "f.bak")
    (second / new / "f").write_text(f"renamed {turn}")
    found = read(first, f"{new}/f.bak"), read(first, f"{new}/f")
    assert found == (f"swapped {turn}", f"renamed {turn}"), found
PYTHON
}

# race_renames fresh|reused|occupied: two hosts rename one file, directory or symlink at once, many
# times. The target's name is new, or was in use a moment before, or still is; for the last two the
# kernel asks about it twice. With fresh_reads each lookup waits for a server, so the rival's rename
# often lands between two.
race_renames() {
    remount m2 fresh_reads
    python3 - "$1" "$A" "$B" <<'PYTHON'
import concurrent.futures, os, random, sys, time

def claim(top: int, turn: int, delay: float) -> bool:
    time.sleep(delay)
    try:
        os.rename(f"todo{turn}", f"taken{turn}", src_dir_fd=top, dst_dir_fd=top)
    except FileNotFoundError:
        return False
    return True

target = sys.argv[1]
here, there = (os.open(top, os.O_RDONLY) for top in sys.argv[2:])
makers = [os.mkdir, os.mknod, lambda name, dir_fd: os.symlink("x", name, dir_fd=dir_fd)]
with concurrent.futures.ThreadPoolExecutor(2) as pool:
    for turn in range(120):
        make = makers[turn % 3]
        make(f"todo{turn}", dir_fd=here)
        if target != "fresh":
            make(f"taken{turn}", dir_fd=here)
            os.lstat(f"taken{turn}", dir_fd=there)
        if target == "reused":
            os.rename(f"taken{turn}", f"old{turn}", src_dir_fd=here, dst_dir_fd=here)
        claims = [pool.submit(claim, top, turn, random.random() / 1000) for top in (here, there)]
        assert sum(claim.result() for claim in claims) == 1, turn
PYTHON
}

@test "of two hosts that make the same rename at once, only one succeeds" {
    race_renames fresh
}

@test "also if the target's name was in use a moment before" {
    race_renames reused
}

@test "also if the target exists" {
    race_renames occupied
}

# The kernel fails many calls that meet the replay of such a move, unless they give way.
# The manual allows ESTALE where the replay is 0.1 s late, so this test allows a few.
@test "reads and changes go through a directory that has just moved to another parent" {
    mkdir -p "$A"/{staging,old,current}
    touch "$A/current/f"
    python3 - "$A" "$B" <<'PYTHON'
import errno, os, sys

here, there = sys.argv[1:]
top = os.open(there, os.O_RDONLY)
os.chdir(there)
uses = [lambda: open("current/f").close(), lambda: open("current/f", "w").close(),
        lambda: os.chmod("current/f", 0o600), lambda: os.rename("current/f", "staging/f")]
stale = 0
for turn in range(160):
    os.mkdir(f"{here}/staging/next")
    os.mknod(f"{here}/staging/next/f")
    os.fsync(top)
    os.stat("staging/next/f")
    os.rename(f"{here}/current", f"{here}/old/{turn}")
    os.rename(f"{here}/staging/next", f"{here}/current")
    os.fsync(top)
    try:
        uses[turn % 4]()
    except OSError as error:
        assert error.errno == errno.ESTALE, error
        stale += 1
assert stale <= 3, stale
PYTHON
}

@test "a rename inside a directory that the caller last saw under another name" {
    mkdir "$A/d"
    touch "$A/d/f"
    sync "$B"
    python3 - "$A" "$B" <<'PYTHON'
import os, subprocess, sys
os.chdir(sys.argv[2])
os.open("d", os.O_PATH)
subprocess.run(["sh", "-c", 'mv "$0/d" "$0/e" && sync "$1"', *sys.argv[1:]], check=True)
os.rename("e/f", "e/g")
PYTHON
    assert_lists "$B/e" g
}

@test "hosts that take turns by mkdir get no error but EEXIST" {
    for top in "$A" "$B" "$B" "$C"; do
        background python3 -c 'import os, sys
for _ in range(1500):
    try:
        os.mkdir(sys.argv[1])
    except FileExistsError:
        continue
    os.rmdir(sys.argv[1])' "$top/turn"
    done
    wait_for "${BACKGROUND_PIDS[@]}"
}

@test "no change fails because another host keeps replacing the file" {
    echo old >"$A/f"
    sync "$B"
    background bash -c 'while seq 100 >"$0.next"; do mv "$0.next" "$0"; done' "$A/f"
    python3 - "$B/f" <<'PYTHON'
import os, sys
for turn in range(100):
    os.truncate(sys.argv[1], turn % 2)
    os.utime(sys.argv[1])
    os.chmod(sys.argv[1], 0o600)
PYTHON
}
