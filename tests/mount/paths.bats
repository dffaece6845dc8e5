#!/usr/bin/env bats
# A change or a lock acts on what its path names, although its host has yet to hear of the change
# that another host made before. A local disk says what the outcome must be.
# shellcheck disable=SC2034 # The tables of forms are used by name.

load ../helpers

setup_file() {
    cluster_up --netns --mount-options session_timeout=30
}

# Each form is a script that gets a path as $0, and runs in a tree of its own.

declare -gA CREATING=(
    [bash]='echo new >"$0"'
    [bash-append]='echo new >>"$0"'
    [dash]='dash -c "echo new >$0"'
    [zsh-append]='zsh -fc "echo new >>$0"'
    [busybox]='busybox sh -c "busybox echo new >$0"'
    [dd-in-place]='printf N | dd of="$0" conv=notrunc status=none'
    [python]='python3 -Sc "with open(\"$0\", \"w\") as file: file.write(\"new\")"'
    [perl-append]='perl -e "open F, q(>>$0) and print F q(new) and close F or die"'
    [truncate]='truncate --size 1 "$0"'
    [touch]='touch "$0"'
    [mv-onto]='mv -T other "$0"'
    [new-neighbour]='echo new >"$0.new"'
    [exclusive-neighbour]='set -C; echo new >"$0.new"'
    [mkdir]='mkdir "$0.new"'
    [ln]='ln -s new "$0.new"'
)

# These may fail for a name that their host has yet to hear of.
declare -gA NEEDING=(
    [cp]='cp -T other "$0"'
    [c-rewrite]='calls open "$0" wronly,trunc write new close >/dev/null'
    [c-edit]='calls open "$0" rdwr seek 1 write N close >/dev/null'
    [truncate-by-path]='perl -e "truncate q($0), 1 or die"'
    [chmod]='chmod 600 "$0"'
    [chown]='chown 65534 "$0"'
    [rm]='rm "$0"'
    [mv-away]='mv -T "$0" moved'
    [rmdir]='rmdir "$(dirname "$0")/empty"'
)

declare -gA OWN_WAYS=(
    [coord-set]='coord set --create "$0" new'
    [coord-set-run]='coord set --create --run "$0" -- printf new'
    [coord-txn]='echo "set --create $0 new" | coord txn'
    [coord-create]='coord create "$0.new" new >/dev/null'
    [coord-rm]='coord rm "$0"'
    [drop-box]='printf new >"$(dirname "$0")/@ephemeral/f.new"'
)

declare -gA ON_A_DISK=(
    [coord-set]='printf new >"$0"'
    [coord-set-run]='printf new >"$0"'
    [coord-txn]='printf new >"$0"'
    [coord-create]='printf new >"$0.new"'
    [coord-rm]='rm "$0"'
    [drop-box]='printf new >"$0.new"'
)

declare -gA READING=(
    [cat]='cat "$0"'
    [sendfile]='busybox cat "$0" | cat'
    [stat]='stat --dereference --format "%a %s" "$0"'
    [exists]='test -e "$0"'
    [ls]='ls "$(dirname "$0")/"'
    [realpath]='realpath --canonicalize-existing --relative-to . "$0"'
)

declare -gA LOCKING=(
    [flock]='flock --nonblock "$0" true'
    [flock-shared]='flock --nonblock --shared "$0" true'
    [redirection]='exec 5>>"$0" && flock --nonblock 5'
    [perl]='perl -e "open F, q(<$0) and flock F, 6 or die"'
    [reopened]='flock --nonblock /dev/stdin true <"$0"'
    [reopened-path]='python3 -Sc "import fcntl, os, sys; fcntl.flock(os.open(f\"/dev/fd/{os.open(sys.argv[1], os.O_PATH)}\", os.O_RDWR), 6)" "$0"'
    [coord]='coord lock --no-wait "$0" -- true'
)

declare -gA RECORD_LOCKING=(
    [fcntl]='calls open "$0" rdwr fcntl setlk wrlck 0 0 >/dev/null'
    [fcntl-shared]='calls open "$0" rdonly fcntl setlk rdlck 0 0 >/dev/null'
    [fcntl-ofd]='calls open "$0" rdonly fcntl ofd-setlk rdlck 0 0 >/dev/null'
)

# plant DIR... makes the tree that every form starts from.
plant() {
    local dir
    if [[ ! -d seed ]]; then
        mkdir -p seed/{,d/,e/}empty seed/{d,e}/sub
        for dir in f next other {d,e}/{f,sub/f}; do echo "old $dir" >"seed/$dir"; done
        ln -s d seed/link
        ln -s f seed/file-link
    fi
    for dir; do cp -RP seed "$dir"; done
}

# B learns the whole tree, and then hears nothing until the network is healed.
let_b_trail() {
    settle
    tree-state "$B" >/dev/null
    cluster cut m2
}

# start_form DIR SCRIPT PATH RESULT leaves the script's output and success in the local file RESULT.
start_form() {
    { env --chdir "$1" bash -c "$2" "$3" 2>"$4.errors" && echo succeeded || echo failed; } >"$4" 3>&- 4>&- &
    form_pids+=($!)
}

forms_have_ended_or_wait() {
    local pid running=0
    for pid in "${form_pids[@]}"; do
        [[ ! -e /proc/$pid ]] || running=$((running + 1))
    done
    (($(grep -lsE 'request_wait_answer|fuse|rename|rwsem' /proc/[0-9]*/wchan | wc -l) >= running))
}

# The wait only sharpens the test: whenever the network heals, the outcome must be the same.
heal_under_forms() {
    within 2 forms_have_ended_or_wait 2>/dev/null || :
    cluster heal m2
    wait "${form_pids[@]}"
    settle
}

compare_forms() {
    local first=$1 path=$2 table name form_pids=()
    local -A forms=()
    for table in "${@:3}"; do
        local -n scripts=$table
        for name in "${!scripts[@]}"; do forms[$name]=${scripts[$name]}; done
    done
    mkdir disk expected actual
    for name in "${!forms[@]}"; do
        plant "disk/$name" "$A/$name"
        (cd "disk/$name" && eval "$first")
        start_form "disk/$name" "${ON_A_DISK[$name]:-${forms[$name]}}" "$path" "expected/$name"
    done
    wait "${form_pids[@]}"

    let_b_trail
    for name in "${!forms[@]}"; do (cd "$A/$name" && eval "$first"); done
    for name in "${!forms[@]}"; do start_form "$B/$name" "${forms[$name]}" "$path" "actual/$name"; done
    heal_under_forms

    tree-state disk >expected/tree
    tree-state "$C" >actual/tree
    diff --exclude '*.errors' expected actual || { grep '' actual/*.errors && false; }
}

# as_on_a_disk FIRST PATH TABLE...: A runs the script FIRST, and then B, which has not heard of
# that, uses PATH in each form of the tables.
as_on_a_disk() {
    untraced compare_forms "$@"
}

@test "a change to a file that was removed" {
    as_on_a_disk 'rm f' f CREATING NEEDING
}

@test "to one that was replaced" {
    as_on_a_disk 'mv next f' f CREATING NEEDING
}

@test "to one that was renamed, which spares the file under its new name" {
    as_on_a_disk 'mv f f.bak' f CREATING NEEDING OWN_WAYS
}

@test "to one that a symlink replaced" {
    as_on_a_disk 'ln -sf d/f f' f CREATING NEEDING
}

@test "to one that a directory replaced" {
    as_on_a_disk 'rm f; mkdir f' f CREATING NEEDING
}

@test "to a name that was missing, and now is a file" {
    as_on_a_disk 'echo first >g' g CREATING
}

@test "to a name that was missing, and now is a symlink" {
    as_on_a_disk 'ln -s d/f g' g CREATING
}

@test "through a symlink to a file that was swapped" {
    as_on_a_disk 'ln -sfn next file-link' file-link CREATING NEEDING
}

@test "through a symlink to a directory that was swapped" {
    as_on_a_disk 'ln -sfn e link' link/f CREATING NEEDING OWN_WAYS
}

@test "through a directory that another took the place of" {
    as_on_a_disk 'mv d d.old; mv e d' d/f CREATING NEEDING OWN_WAYS
}

@test "through a symlink whose target's place was taken, further up the path" {
    as_on_a_disk 'mv d d.old; mv e d' link/sub/f CREATING NEEDING
}

@test "through a directory that was renamed away, which changes nothing" {
    as_on_a_disk 'mv d d.old' d/f CREATING NEEDING OWN_WAYS
}

@test "a working directory, and a file that is open, follow a rename as on a disk" {
    plant "$A/tree"
    settle
    cd "$B/tree/d"
    exec 5>>f
    let_b_trail
    mv "$A/tree/d" "$A/tree/moved"
    mv "$A/tree/e" "$A/tree/d"
    cluster heal m2
    put new relative
    cat >&5 <<<appended
    exec 5>&-
    cd "$BATS_TEST_TMPDIR"
    settle
    assert_holds "$C/tree/moved/new" relative
    assert_holds "$C/tree/moved/f" $'old d/f\nappended'
    assert_lists "$C/tree/d" empty f sub
}

# climbs TRAILING FORM...: B is in d/sub when A moves that to e/w. Each form then gets the path ../f.
climbs() {
    local form form_pids=() turn=0 tree
    mkdir disk
    for form in "${@:2}"; do
        turn=$((turn + 1))
        plant "$A/$turn" "disk/$turn"
        settle
        exec 5<"$B/$turn/d/sub" 6<"$A/$turn/e/f" 7<"disk/$turn/e/f"
        flock 6 && flock 7
        "$1"
        for tree in "$A/$turn" "disk/$turn"; do mv "$tree/d/sub" "$tree/e/w"; done
        env --chdir "disk/$turn/e/w" bash -c "${form/coord set \"\$0\" new/printf new >\$0}" ../f
        start_form /dev/fd/5 "$form" ../f "result-$turn"
        heal_under_forms
        form_pids=()
        assert_equal "$form: $(<"result-$turn")" "$form: succeeded"
        assert_equal "$form: $(tree-state "$C/$turn")" "$form: $(tree-state "disk/$turn")"
    done
}

CLIMBING=('echo new >"$0"' 'echo new >"$0.new"' 'rm "$0"' 'mkdir "$0.new"' 'chmod 600 "$0"' 'chmod 700 ..'
    'mv "$0" .' 'mv f "$0"' 'coord set "$0" new' '! flock --nonblock "$0" true')

@test "a path with .. follows a working directory that another host has moved" {
    untraced climbs let_b_trail "${CLIMBING[@]}"
}

@test "also when its host has heard of the move, and has yet to replay it" {
    untraced climbs : "${CLIMBING[@]}"
}

# refuse_locks TABLE HOLDER...: A changes what a path names, and holds the lock of the file that it
# names now. Each form of lock on B must be refused, until A lets go.
refuse_locks() {
    local -n lockers=$1
    local -A paths=([removed]=f [replaced]=f [renamed]=f [symlink]=link/f [directory]=d/sub/f)
    local -A changes=([removed]='rm f; touch f' [replaced]='mv next f' [renamed]='mv f f.old; touch f'
        [symlink]='ln -sfn e link' [directory]='mv d d.old; mv e d')
    local scene name holder holders=() form_pids=()
    mkdir refused
    for scene in "${!paths[@]}"; do plant "$A/$scene"; done
    let_b_trail
    for scene in "${!paths[@]}"; do
        (cd "$A/$scene" && eval "${changes[$scene]}")
        calls open "$A/$scene/${paths[$scene]}" rdwr "${@:2}" pause 3>&- 4>&- &
        holders+=($!)
        eventually is_paused $!
    done
    for scene in "${!paths[@]}"; do
        for name in "${!lockers[@]}"; do
            start_form "$B/$scene" "${lockers[$name]}" "${paths[$scene]}" "refused/$scene-$name"
        done
    done
    heal_under_forms
    for holder in "${holders[@]}"; do finish_calls "$holder"; done
    assert_equal "$(grep -lx succeeded refused/*)" ''
    for scene in "${!paths[@]}"; do
        for name in "${!lockers[@]}"; do
            eventually env --chdir "$B/$scene" bash -c "${lockers[$name]}" "${paths[$scene]}"
        done
    done
}

@test "nobody is granted the flock of a file that its path had ceased to name" {
    untraced refuse_locks LOCKING flock exclusive
}

@test "nor its fcntl lock" {
    untraced refuse_locks RECORD_LOCKING fcntl setlk wrlck 0 0
}

@test "with -o root, a change or a lock goes to the directory that has the root's path now" {
    local change writes form form_pids=() turn=0
    writes=('mkdir new' 'echo new >new' 'echo new >f' 'rm f' 'chmod 600 f' 'coord set f new')
    for change in 'mv top/d old; mv next/d top' 'mv top old; mv next top'; do
        for form in "${writes[@]}" '! flock --nonblock f true' 'sync .; grep -q next f'; do
            turn=$((turn + 1))
            for tree in "$A/$turn" "disk/$turn"; do
                mkdir -p "$tree"/{top,next}/d
                echo top >"$tree/top/d/f"
                echo next >"$tree/next/d/f"
            done
            remount m2 "root=${A#"$ROOT_A"}/$turn/top/d"
            assert_holds "$ROOT_B/f" top
            cluster cut m2
            for tree in "$A/$turn" "disk/$turn"; do (cd "$tree" && eval "$change"); done
            exec 5<"$A/$turn/top/d/f" 6<"disk/$turn/top/d/f"
            flock 5 && flock 6
            env --chdir "disk/$turn/top/d" bash -c "${form/coord set f new/printf new >f}"
            start_form "$ROOT_B" "$form" '' "result-$turn"
            within 2 forms_have_ended_or_wait 2>/dev/null || :
            cluster heal m2
            wait $!
            exec 5<&- 6<&-
            sync "$A"
            assert_equal "$form: $(<"result-$turn")" "$form: succeeded"
            assert_equal "$form: $(tree-state "$A/$turn")" "$form: $(tree-state "disk/$turn")"
        done
    done
}

@test "nor is the old root's file locked by a reader that has it open across a new connection" {
    mkdir "$A"/{d,e}
    touch "$A"/{d,e}/f
    remount m2 "root=${A#"$ROOT_A"}/d"
    cat "$ROOT_B/f"
    cluster cut m2
    printf 'mv %s %s\n' "$A/d" "$A/old" "$A/e" "$A/d" | coord txn
    exec 5<"$A/d/f" 6<"$ROOT_B/f"
    flock 5
    eventually status_is "$ROOT_B" state suspended
    cluster heal m2
    run flock --nonblock 6
    assert_failure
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

@test "reading may trail, so a known file or a missing name needs no server" {
    echo old >"$A/f"
    let_b_trail
    echo new | tee "$A/f" "$A/g"
    assert_holds "$B/f" old
    is_absent "$B/g"
}

@test "with fresh_reads a read sees a rewrite and a new mode" {
    remount m2 fresh_reads
    as_on_a_disk 'echo a longer value >f; chmod 600 f' f READING
}

@test "a removal" {
    remount m2 fresh_reads
    as_on_a_disk 'rm d/f' d/f READING
}

@test "a new name" {
    remount m2 fresh_reads
    as_on_a_disk 'echo new >d/g' d/g READING
}

@test "and a swapped symlink that leads through a renamed directory" {
    remount m2 fresh_reads
    as_on_a_disk 'mv e/sub moved; ln -sfn moved link' link/f READING
}

# These open or enter a directory or a file first, which is a read. They cannot be sent round again from its name.
declare -gA FROM_A_DESCRIPTOR=(
    [cp]='cp other next "$0/"'
    [mv]='mv other "$0/"'
    [rm]='rm -r "$0/"'
    [find]='find "$0/" -name f -delete'
    [chmod]='chmod -R 700 "$0/"'
    [mkdir]='mkdir -p "$0/sub/new/newer"'
    [install]='install -d "$0/new"'
    [lchmod]='python3 -Sc "import os; os.chmod(\"$0/f\", 0o600, follow_symlinks=False)"'
    [tar]='tar -cf - other | tar -xf - -C "$0"'
)

spare_the_old_directory() {
    local name path form_pids=() expected
    plant disk
    expected=$(tree-state disk/d)
    for name in "${!FROM_A_DESCRIPTOR[@]}"; do plant "$A/$name-d" "$A/$name-link"; done
    let_b_trail
    for name in "${!FROM_A_DESCRIPTOR[@]}"; do
        (cd "$A/$name-d" && mv d old && mv e d)
        (cd "$A/$name-link" && ln -sfn e link && mv d old)
        for path in d link; do start_form "$B/$name-$path" "${FROM_A_DESCRIPTOR[$name]}" $path "$name-$path"; done
    done
    heal_under_forms
    for path in "$C"/*/old; do assert_equal "$path: $(tree-state "$path")" "$path: $expected"; done
}

@test "a command that works from a directory's descriptor spares one that had lost its name" {
    untraced spare_the_old_directory
}

@test "but a descriptor that is known to be right follows its directory, as on a disk" {
    mkdir "$A/d"
    settle
    python3 - "$A" "$B" <<'PYTHON'
import os, sys
directory = os.open(sys.argv[2] + "/d", os.O_RDONLY)
os.mkdir("first", dir_fd=directory)
os.rename(sys.argv[1] + "/d", sys.argv[1] + "/e")
os.mkdir("second", dir_fd=directory)
PYTHON
    settle
    assert_lists "$C/e" first second
}

@test "so does an O_PATH descriptor of a file, once the mount has heard that its path was true" {
    remount m2 session_timeout=1
    touch "$A/f"
    settle
    python3 - "$A" "$B" <<'PYTHON'
import os, subprocess, sys, time
file = os.open(sys.argv[2] + "/f", os.O_PATH)
time.sleep(2)  # The manual's limit. Any call of this thread's to the mount would end the walk.
subprocess.run(["mv", sys.argv[1] + "/f", sys.argv[1] + "/g"], check=True)
os.chmod(f"/dev/fd/{file}", 0o600)
PYTHON
    assert_equal "$(stat --format %a "$B/g")" 600
}

@test "a symlink that led elsewhere casts no doubt on the next directory that a thread opens" {
    mkdir "$A/d" "$A/e" "$A/earlier"
    touch "$A/file"
    settle
    python3 - "$A" "$B" <<'PYTHON'
import os, sys
here, there = sys.argv[1:]
for target in "missing", "file", "earlier":
    os.symlink(target, f"{here}/link")
    os.close(os.open(f"{there}/file", os.O_WRONLY))  # Catches up.
    os.stat(f"{there}/earlier")
    os.path.exists(f"{there}/link")
    home = os.open(f"{there}/e" if target == "file" else f"{there}/d", os.O_RDONLY)
    os.unlink(f"{here}/link")
    os.mkdir(target, dir_fd=home)
PYTHON
    assert_lists "$B/d" earlier missing
    assert_lists "$B/e" file
}
