#!/usr/bin/env bats
# A file is published whole, once, and only when its writer means it.

load ../helpers

setup_file() {
    cluster_up
}

# Fails if the file, read in a loop until it holds "last", ever holds anything but "a b c" lines.
read_until_last() {
    local text
    until [[ ${text:-} == last ]]; do
        text=$(cat "$1" 2>/dev/null) || continue
        [[ $text == $'a\nb\nc' || $text == last ]] || { echo "saw: $text" && return 1; }
    done
}

@test "each redirection of bash, dash, zsh and busybox sh is one version" {
    for shell in bash dash zsh 'busybox sh'; do
        for script in 'echo x >"$0"' '{ echo a; /bin/echo b >&2; /bin/echo c; } >"$0" 2>&1' \
            '(echo a; seq 3) >"$0"' 'seq 20000 >"$0"' 'exec >"$0"; echo a; /bin/echo b; echo c'; do
            $shell -c "$script" expected
            rm -f "$A/f"
            for version in 0 1; do
                $shell -c "$script" "$A/f"
                sync "$B"
                cmp expected "$B/f"
                assert_equal "$shell: $script: $(attribute "$B/f" version)" "$shell: $script: $version"
            done
        done
    done
}

@test "a reader never meets the empty or partial state of a redirection or a copy" {
    printf 'a\nb\nc\n' >whole
    background read_until_last "$B/f"
    bash -ec 'for i in {1..30}; do
                  { echo a; /bin/echo b; echo c; } >"$0"
                  cp whole "$0"
                  rm "$0"
                  cp whole "$0"
              done
              echo last >"$0"' "$A/f"
    wait $!
}

@test "a writer reads its own write at once, a thousand times" {
    bash -c 'for i in {1..1000}; do echo $i >"$0"; [[ $(<"$0") == $i ]] || exit; done' "$A/f"
}

@test "nothing shows elsewhere until fsync, and then until close" {
    echo old >"$A/existing"
    for name in existing new; do
        start_calls open "$A/$name" wronly,creat,trunc write one pause fsync write two pause close
        settle
        assert_lists "$B" existing
        [[ $name == new ]] || assert_holds "$B/$name" old
        advance_calls $!
        settle
        assert_holds "$B/$name" one
        finish_calls $!
        settle
        assert_holds "$B/$name" onetwo
    done
}

@test "the last process to close publishes, not the opener" {
    mkfifo go
    sh -c 'exec 5>"$0"; echo parent >&5; { read -r _ <go; echo child >&5; } 3>&- & exec 5>&-' "$A/f"
    settle
    assert_lists "$B"
    echo >go
    eventually has "$B/f" $'parent\nchild'
    assert_equal "$(attribute "$B/f" version)" 0
}

@test "a writer that is killed publishes nothing" {
    echo old >"$A/f"
    for signal in KILL TERM; do
        for name in f new @ephemeral/e @sequential/s; do
            run ! sh -c 'exec >"$0"; echo half; kill -$1 $$' "$A/$name" $signal
        done
    done
    put "$A/after" x
    settle
    assert_lists "$A" after f
    assert_lists "$B" after f
    assert_holds "$A/f" old
    assert_holds "$B/f" old
}

@test "a killed command publishes nothing, nor does a script that fails with it" {
    echo old >"$A/f"
    run ! bash -c 'sh -c "echo half; kill -9 \$\$" >"$0"; exit' "$A/f"
    for shell in bash dash; do
        run ! $shell -ec 'exec >"$0"; sh -c "echo half; kill -9 \$\$"; echo rest' "$A/f"
    done
    settle
    assert_holds "$B/f" old
}

# An exit closes descriptors in order, so the frozen mount holds up the close that tells of the kill.
@test "nor does a child that closes the file while its killed opener is still exiting" {
    echo old >"$A/f"
    background bash -c 'exec 5>"$1" 6>"$0"; echo half >&6
        (exec 5>&-; echo $BASHPID >child; until [ -e go ]; do sleep 0.02; done) & wait' "$A/f" "$B/other"
    opener=$!
    eventually test -s child
    cluster kill -STOP m2
    kill -KILL $opener
    eventually is_waiting_for_mount $opener
    touch go
    eventually has_ended "$(<child)"
    cluster kill -CONT m2
    eventually has_ended $opener
    settle
    assert_holds "$B/f" old
}

@test "a writer that merely fails publishes what it wrote" {
    run -7 sh -c 'exec >"$0"; echo half; exit 7' "$A/f"
    settle
    assert_holds "$B/f" half
}

@test "an exclusive create reserves its name everywhere, and shows once published" {
    start_calls open "$A/f" wronly,creat,excl write mine pause close
    assert_fails_with 'open: EEXIST' calls open "$B/f" wronly,creat,excl
    assert_fails_with 'File exists' mkdir "$B/f"
    assert_lists "$B"
    finish_calls $!
    settle
    assert_holds "$B/f" mine
}

@test "a killed exclusive creator frees the name" {
    start_calls open "$A/f" wronly,creat,excl write half pause
    kill -KILL $!
    eventually claim "$B/f" mine
}

claim_all() {
    local name
    for name in {1..50}; do
        if claim "$1/$name" "$2" 2>/dev/null; then echo "$name:$2"; fi
    done >"$2.won"
}

@test "a new file whose name a symlink has taken gives EEXIST, and is kept" {
    ln -s nowhere "$B/link"
    start_calls open "$A/f" rdwr,creat read 1 write displaced pause close
    mv --no-target-directory "$B/link" "$B/f"
    finish_calls $! && fail "the close succeeded"
    assert_equal "$(tail --lines 1 said)" 'close: EEXIST'
    eventually grep -rqx displaced "$CLUSTER_DIR/m1.unsent"
}

@test "of racing exclusive creates exactly one wins" {
    background claim_all "$A" a
    background claim_all "$B" b
    background claim_all "$C" c
    wait_for "${BACKGROUND_PIDS[@]}"
    settle
    assert_equal "$(sort ./*.won)" "$(cd "$A" && grep '' {1..50} | sort)"
}

append_lines() {
    local i
    for i in {1..100}; do echo "$2 $i" >>"$1"; done
}

@test "appends from many hosts to a new file all land, whole and in each writer's order" {
    background append_lines "$A/log" a
    background append_lines "$B/log" b
    background append_lines "$C/log" c
    wait_for "${BACKGROUND_PIDS[@]}"
    settle
    assert_equal "$(sort --stable --key=1,1 "$A/log")" "$(printf '%s\n' {a,b,c}\ {1..100})"
}

@test "each append commits in the call" {
    start_calls open "$A/log" wronly,creat,append write one pause write two pause
    settle
    assert_holds "$B/log" one
    advance_calls $!
    settle
    assert_holds "$B/log" onetwo
}

@test "an edit that follows a read fails with ESTALE if the file has changed, and is kept" {
    echo aaaa >"$A/f"
    start_calls open "$A/f" rdwr read 1 write X pause close
    echo theirs >"$B/f"
    finish_calls $! && fail "the close succeeded"
    assert_holds said $'a\nclose: ESTALE'
    settle
    assert_holds "$A/f" theirs
    eventually grep -rqx aXaa "$CLUSTER_DIR/m1.unsent"
}

@test "other edits are made to the newest version, as on a disk" {
    echo aaaa >"$A/f"
    start_calls open "$A/f" rdwr seek 1 write X pause close
    echo theirs >"$B/f"
    finish_calls $!
    settle
    assert_holds "$B/f" tXeirs
}

@test "so are those of a program that exits without a close, and so can hear of no error" {
    echo aaaa >"$A/f"
    start_calls open "$A/f" rdwr read 1 write X pause
    echo bbbb >>"$B/f"
    finish_calls $!
    settle
    assert_holds "$B/f" $'aXaa\nbbbb'
}

@test "of two whole rewrites the later close wins" {
    echo old >"$A/f"
    start_calls open "$A/f" wronly,trunc write later pause close
    echo earlier >"$B/f"
    finish_calls $!
    settle
    assert_holds "$B/f" later
}

bytes_written_by() {
    sed -n 's/^wchar: //p' "/proc/$(cluster pid "$1")/io"
}

@test "a file written in 200 pieces costs the servers one write" {
    before=$(bytes_written_by s1)
    dd if=/dev/urandom of="$A/f" bs=4k count=200 status=none
    settle
    assert_equal "$(attribute "$B/f" version)" 0
    (($(bytes_written_by s1) - before < 12 * 200 * 4096))
}
