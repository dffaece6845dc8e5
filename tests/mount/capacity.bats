#!/usr/bin/env bats
# Large directories, long absences, the quota and a full disk.
# FILES sets the size; `make test-large` uses 200,000.

load ../helpers

: "${FILES:=5000}"
export PATIENCE_SECONDS=$((20 + FILES / 500))

cpu_ticks() {
    local file pid stat ticks=0
    for file in "$CLUSTER_DIR"/*.pid; do
        read -r pid _ <"$file"
        read -ra stat <"/proc/$pid/stat"
        ticks=$((ticks + stat[13] + stat[14]))
    done
    echo $ticks
}

memory_kb() {
    awk '/^RssAnon/ { print $2 }' "/proc/$(cluster pid "$1")/status"
}

# Makes, watches, lists and removes a directory of that many files. Sets ticks to the processor time
# that this took from the cluster, which unlike the clock does not depend on other tests.
use_directory_of() {
    local before
    mkdir "$A/$1"
    sync "$B"
    EVENTS=$1.events record_events --event create,delete "$B/$1"
    before=$(cpu_ticks)
    make-files "$A/$1" 1 "$1"
    eventually has_lines "$1.events" "$1"
    sync "$C"
    find "$C/$1" -type f -size 1 -printf '%f\n' | sort -n | cmp - <(seq "$1")
    rm -r "${C:?}/$1"
    eventually has_lines "$1.events" $((2 * $1))
    ticks=$(($(cpu_ticks) - before))
    assert_equal "$(sort -u "$1.events" | wc -l) $(wc -l <"$1.events")" "$((2 * $1)) $((2 * $1))"
}

@test "a large directory is watched, listed and removed at a linear cost, in one session" {
    cluster_up
    sessions=$(grep -h ^session= "$CLUSTER_DIR"/m?/@status)
    use_directory_of $((FILES / 8))
    small=$ticks
    use_directory_of "$FILES"
    echo "# an eighth of $FILES files took $small ticks, and all of them $ticks" >&3
    ((ticks < 3 * 8 * small))
    assert_equal "$(grep -h ^session= "$CLUSTER_DIR"/m?/@status)" "$sessions"
}

# bats test_tags=root
@test "a mount's memory falls again when the kernel forgets its inodes" {
    cluster_up --servers 1
    before=$(memory_kb m2)
    mkdir "$A/d"
    make-files "$A/d" 1 "$FILES"
    drain_events "$B/d"
    find "$B/d" -type f -size 1 | wc -l | grep -x "$FILES"
    grown=$(($(memory_kb m2) - before))
    # Remounting drops this mount's unused entries, and no other's.
    mount -o remount --internal-only "$B"
    # A sanitizer's allocator keeps what is freed, so only the plain build's size can be judged.
    ldd "$COORD_BIN/coordfs" | grep -q 'lib[at]san' ||
        eventually eval '(($(memory_kb m2) - before < grown / 2))'
    echo "# $FILES inodes took $grown kB, of which $(($(memory_kb m2) - before)) stayed" >&3
    assert_holds "$B/d/$FILES" "$FILES"
}

@test "a server that was down for many writes catches up" {
    cluster_up --mounts 1
    cluster kill s3
    make-files "$A" 1 $((FILES / 2))
    cluster start
    cluster kill s1
    mkdir view
    coordfs "$(cluster address s3)" view -o "insecure,root=$TREE_TOP" 3>&- 4>&-
    put view/0 0
    find view -type f -exec cat {} + | sort -n | cmp - <(seq 0 $((FILES / 2)))
    fusermount3 -u view
}

@test "past the quota writes give ENOSPC; removing works, and makes room" {
    cluster_up --servers 1 --mounts 1 --serve-flags '--quota 4M'
    head -c 1M /dev/urandom >value
    for name in 1 2 3; do cp value "$A/$name"; done
    assert_fails_with 'No space left on device' cp value "$A/4"
    rm "$A/1"
    cp value "$A/5"
    cmp value "$A/5"
}

# bats test_tags=root
@test "a leader whose disk is full steps down, loses nothing, and returns when there is room" {
    for server in s1 s2 s3; do mount --mkdir -t tmpfs -o size=256m,mode=700 tmpfs cluster/$server; done
    cluster_up --mounts 1
    leader=$(cluster leader)
    run ! cp /dev/zero "cluster/$leader/filler"
    for round in {1..200}; do
        versions write "$A/large" 1 1
        echo "$round" >>"$A/log"
        [[ $(cluster leader) == "$leader" ]] || break
    done
    [[ $(cluster leader) != "$leader" ]]
    rm "cluster/$leader/filler"
    eventually admin status
    cluster kill "$(cluster leader)"
    remount m1 rw
    assert_holds "$A/log" "$(seq "$round")"
}
