#!/usr/bin/env bats
# @ephemeral, @held and @sequential, and how registrations differ from claims.

load ../helpers

setup_file() {
    cluster_up
}

# enqueue BOX/PREFIX TEXT prints the final name, in the way that the manual shows.
enqueue() {
    local name
    { echo "$2" >&5 && read -r name <&5; } 5<>"$1"
    echo "$name"
}

@test "an ephemeral file appears in its directory, and names its owner" {
    echo 10.0.0.5:80 >"$A/@ephemeral/web1"
    settle
    assert_lists "$B" web1
    assert_holds "$B/web1" 10.0.0.5:80
    run attribute "$B/web1" owner
    assert_output --partial "$(status_of "$A" session)"
    assert_output --partial "$HOSTNAME"
}

@test "boxes look empty, and mkdir in one gives EPERM" {
    echo x >"$A/@ephemeral/e"
    echo x >"$A/@sequential/s"
    for box in @ephemeral @held @sequential @held/@sequential; do
        assert_lists "$A/$box"
        assert_fails_with 'Operation not permitted' mkdir "$A/$box/d"
    done
}

@test "cp, mv and tee into a box work" {
    echo copied >copied
    echo moved >moved
    echo inside >"$A/inside"
    mkdir "$A/d"
    cp copied "$A/d/@ephemeral/"
    mv moved "$A/d/@ephemeral/"
    mv "$A/inside" "$A/d/@ephemeral/"
    echo teed | tee "$A/d/@ephemeral/teed"
    cp copied "$A/d/@sequential/job-"
    settle
    assert_lists "$B" d
    assert_equal "$(cat "$B"/d/*)" $'copied\ninside\ncopied\nmoved\nteed'
    cluster stop m1
    settle
    assert_equal "$(cd "$B/d" && echo ./*)" "./$(basename "$B"/d/job-*)"
}

@test "reading the descriptor publishes the file and gives its name" {
    start_calls open "$A/@sequential/job-" rdwr,creat write resize read 100 pause
    name=$(<said)
    assert_regex "$name" '^job-[0-9]{10}$'
    settle
    assert_holds "$B/$name" resize
    assert_equal "$(enqueue "$A/@ephemeral/me" x)" me
}

@test "the counter is per directory, and never reused" {
    mkdir "$A/d" "$A/e"
    first=$(enqueue "$A/d/@sequential/n" x)
    rm "$A/d/$first"
    [[ $(enqueue "$A/d/@sequential/n" x) > $first ]]
    assert_equal "$(enqueue "$A/e/@sequential/n" x)" "$first"
}

enqueue_many() {
    local i
    for i in {1..40}; do
        echo "$(enqueue "$1/@sequential/job-" "$2.$i") $2.$i"
    done >"$2.names"
}

@test "concurrent sequential creates get distinct, increasing names, each with its own content" {
    for writer in A1 A2 B1 B2 C1 C2; do
        mount=${writer:0:1}
        background enqueue_many "${!mount}" $writer
    done
    wait_for "${BACKGROUND_PIDS[@]}"
    for names in ./*.names; do sort --check --unique --key=1,1 "$names"; done
    settle
    assert_equal "$(cd "$B" && grep '' job-* | tr : ' ')" "$(sort ./*.names)"
    assert_equal "$(find "$B" -type f | wc -l)" 240
}

@test "boxes combine in any order" {
    mkdir "$A/d"
    exec 5>"$A/d/@held/@sequential/h-" 6>"$A/d/@sequential/@held/h-"
    echo one >&5
    echo two >&6
    echo three >"$A/d/@ephemeral/@sequential/e-"
    echo four >"$A/d/@sequential/@ephemeral/e-"
    settle
    assert_equal "$(cat "$B"/d/h-* "$B"/d/e-*)" $'one\ntwo\nthree\nfour'
    exec 5>&- 6>&-
    eventually lists "$B/d" "$(basename -a "$B"/d/e-*)"
    cluster stop m1
    eventually lists "$B/d"
}

@test "a held file is published at each close after a write, and goes with its last descriptor" {
    exec 5>"$A/@held/me"
    echo one >&5
    eventually has "$B/me" one
    echo two >&5
    eventually has "$B/me" $'one\ntwo'
    exec 6>&5 5>&-
    settle
    assert_lists "$B" me
    exec 6>&-
    eventually lists "$B"
}

@test "kill -9 of a process removes its held file and frees its lock at once" {
    background sh -c 'exec 3>"$0/@held/me" 4>"$0/lock"; flock 4; echo addr >&3; exec sleep 600' "$A"
    eventually has "$B/me" addr
    run -1 flock -n "$B/lock" true
    kill -KILL $!
    within 2 lists "$B" lock
    flock -w 2 "$B/lock" true
}

@test "a registration takes over an earlier one, and outlives that one's session" {
    echo old >"$A/@ephemeral/web"
    drain_events "$B"
    record_changes "$B"
    echo new >"$C/@ephemeral/web"
    cluster stop m1
    settle
    assert_holds "$B/web" new
    assert_events "$C" 'CLOSE_WRITE,CLOSE web'
    cluster stop m3
    eventually lists "$B" marker
}

@test "a held registration that was taken over is not deleted with its old descriptor" {
    for successor in "$B" "$A"; do
        exec 5>"$A/@held/web"
        echo old >&5
        settle
        exec 6>"$successor/@held/web"
        echo new >&6
        exec 5>&-
        put "$A/after" x
        settle
        assert_holds "$C/web" new
        exec 6>&-
        eventually lists "$C" after
    done
}

@test "a claim on any existing name gives EEXIST" {
    echo x >"$A/file"
    echo x >"$A/@ephemeral/registration"
    claim "$A/@ephemeral/claim" x
    mkdir "$A/directory"
    for name in file registration claim directory; do
        assert_fails_with 'open: EEXIST' calls open "$B/@ephemeral/$name" wronly,creat,excl
    done
}

@test "a registration on a claim or a persistent file gives EEXIST, at the open" {
    echo kept >"$A/file"
    claim "$A/@ephemeral/claim" kept
    sequential=$(enqueue "$A/@ephemeral/@sequential/s" kept)
    settle
    for name in file claim "$sequential"; do
        assert_fails_with 'open: EEXIST' calls open "$B/@ephemeral/$name" wronly,creat,trunc
        assert_holds "$B/$name" kept
    done
}

@test "an ephemeral file cannot be renamed, or replaced by a rename" {
    echo e >"$A/@ephemeral/e"
    echo f >"$A/f"
    assert_fails_with EPERM calls rename "$A/e" "$A/g" replace
    assert_fails_with EPERM calls rename "$A/f" "$A/e" replace
}

@test "an ephemeral file that is rewritten, or whose directory moves, stays ephemeral" {
    mkdir "$A/d"
    echo one >"$A/d/@ephemeral/e"
    settle
    echo two >"$B/d/e"
    mv "$B/d" "$B/moved"
    assert_holds "$B/moved/e" two
    cluster stop m1
    eventually lists "$B/moved"
}
