#!/usr/bin/env bats
# Paths whose start the kernel does not look up: a working directory, a descriptor, or the directory
# that -o root names. Another host has moved that start, and this host has yet to hear of it.

load ../helpers
load trailing

setup_file() {
    cluster_up --netns --mount-options session_timeout=30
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
    local form turn=0 tree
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
    local name path expected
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

# Each runs in d/sub, which A has moved to e/w. It must work in e, or else fail with no change in d.
spare_the_old_parent() {
    local form turn=0 expected forms=('rm -r ../empty' 'find ../tree -type f -delete' 'cp f ../tree/'
        'mv f ../tree/' 'mv ../f ../tree/' 'mkdir -p ../tree/new/newer' 'tar -cf - f | tar -xf - -C ../tree')
    for form in "${forms[@]}"; do
        turn=$((turn + 1))
        plant "$A/$turn"
        mkdir -p "$A/$turn"/{d,e}/tree/deep
        touch "$A/$turn"/{d,e}/tree/deep/f
        settle
        exec 5<"$B/$turn/d/sub"
        let_b_trail
        mv "$A/$turn/d/sub" "$A/$turn/e/w"
        expected=$(tree-state "$A/$turn/d")
        start_form /dev/fd/5 "$form; exit" '' "result-$turn"
        heal_under_forms
        assert_equal "$form: $(tree-state "$C/$turn/d")" "$form: $expected"
    done
}

@test "and one that it reached through the .. of a working directory that had moved" {
    untraced spare_the_old_parent
}

@test "also if the mount hears of that move long before the change, and a second try then works" {
    remount m2 session_timeout=2
    mkdir -p "$A"/{d/w,d/tree,e/tree}
    touch "$A"/{d,e}/tree/f
    let_b_trail
    mv "$A/d/w" "$A/e/"
    python3 - "$B" "$PROJECT/contrib/local-cluster" <<'PYTHON'
import errno, os, subprocess, sys, time
os.chdir(sys.argv[1] + "/d/w")
old = os.open("../tree", os.O_RDONLY)
subprocess.run([*os.getenv("CLUSTER_LAUNCHER", "").split(), sys.argv[2], "heal", "m2"], check=True)
time.sleep(2)  # A whole session timeout, so several renewals confirm what was looked up.
try:
    os.unlink("f", dir_fd=old)
except OSError as error:
    assert error.errno == errno.ESTALE, error
os.unlink("f", dir_fd=os.open("../tree", os.O_RDONLY))
PYTHON
    settle
    assert_lists "$C/d/tree" f
    assert_lists "$C/e/tree"
}

@test "a process works on in the directory that it entered just before its path changed" {
    local host change work turn=0
    for host in "$A" "$B"; do
        for change in 'mv d old' 'ln -sfn e link' 'echo mv d old | coord txn'; do
            for work in 'mkdir new' 'rm -r empty' 'rm -r ../sub/empty' 'cp f empty/' 'mv f empty/' 'coord set f new'; do
                turn=$((turn + 1))
                mkdir -p "$A/$turn"/{e,d/sub/empty/er}
                touch "$A/$turn/d/sub/f"
                ln -s d "$A/$turn/link"
                sync "$B"
                bash -c "cd $B/$turn/link/sub && (cd $host/$turn && $change && sync $B) && exec $work"
            done
        done
    done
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

@test "with -o root, a change or a lock goes to the directory that has the root's path now" {
    local change writes form turn=0
    writes=('mkdir new' 'echo new >new' 'echo new >f' 'rm f' 'chmod 600 f' 'coord set f new')
    for change in 'mv top/d old; mv next/d top' 'mv top old; mv next top'; do
        for form in "${writes[@]}" '! flock --nonblock f true' 'sync .; grep -q next f'; do
            turn=$((turn + 1))
            for tree in "$A/$turn" "disk/$turn"; do
                mkdir -p "$tree"/{top,next}/d
                echo top >"$tree/top/d/f"
                echo next >"$tree/next/d/f"
            done
            remount m2 "root=${TREE_TOP%/}${A#"$ROOT_A"}/$turn/top/d"
            assert_holds "$ROOT_B/f" top
            cluster cut m2
            for tree in "$A/$turn" "disk/$turn"; do (cd "$tree" && eval "$change"); done
            exec 5<"$A/$turn/top/d/f" 6<"disk/$turn/top/d/f"
            flock 5 && flock 6
            env --chdir "disk/$turn/top/d" bash -c "${form/coord set f new/printf new >f}"
            start_form "$ROOT_B" "$form" '' "result-$turn"
            heal_under_forms
            exec 5<&- 6<&-
            assert_equal "$form: $(<"result-$turn")" "$form: succeeded"
            assert_equal "$form: $(tree-state "$A/$turn")" "$form: $(tree-state "disk/$turn")"
        done
    done
}

@test "nor is the old root's file locked by a reader that has it open across a new connection" {
    mkdir "$A"/{d,e}
    touch "$A"/{d,e}/f
    remount m2 "root=${TREE_TOP%/}${A#"$ROOT_A"}/d"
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

# as_nobody_on_b PYTHON starts a program, $!, that runs as nobody in $B. It stops itself with pause().
as_nobody_on_b() {
    background env --chdir "$B" python3 -c "import os, signal
def pause():
    os.kill(os.getpid(), signal.SIGSTOP)
def is_refused(call, *arguments):
    try:
        call(*arguments)
    except PermissionError:
        return True
os.seteuid(65534)
$1"
}

# Heals the network once the program waits for it, or has got by without.
heal_under() {
    eventually eval "is_waiting_for_mount $1 || is_paused $1 || has_ended $1"
    cluster heal m2
}

# bats test_tags=root
@test "a user cannot change what another host has just taken from that user" {
    for call in 'os.chmod, "d", 0o777' 'os.mkdir, "d/new"' 'os.unlink, "d/f"' 'os.rename, "d/f", "d/g"'; do
        install -d -o nobody -m 755 "$A/d"
        touch "$A/d/f"
        let_b_trail
        chown root "$A/d"
        as_nobody_on_b "assert is_refused($call)"
        heal_under $!
        wait $!
    done
}

# bats test_tags=root
@test "a write that follows a call which was refused at its second try still finds the right file" {
    install -o nobody -m 644 <(echo old) "$A/f"
    let_b_trail
    chown root "$A/f"
    as_nobody_on_b 'assert is_refused(open, "f", "w")
pause()
os.seteuid(0)
with open("f", "w") as file: file.write("new")'
    heal_under $!
    eventually is_paused $!
    cluster cut m2
    mv "$A/f" "$A/f.bak"
    kill -CONT $!
    heal_under $!
    finish_calls $!
    settle
    assert_holds "$C/f.bak" old
    assert_holds "$C/f" new
}
