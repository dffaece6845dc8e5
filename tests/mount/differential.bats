#!/usr/bin/env bats
# Random system calls give the same results on a mount as on a local file system.
# SEEDS and STEPS choose the runs. random-calls acts as several users, so its tests need root.

load ../helpers

setup_file() {
    cluster_up
}

assert_same_results() {
    cmp -s expected actual || fail "seed $1, < local, > mount: $(diff expected actual | grep -m 1 '^<')
        $(diff expected actual | grep -m 1 '^>')"
}

# compare_across 'TOOL [MODE]' SEED DIR... has a tool take turns in the same new directory of each DIR.
compare_across() {
    local tool mode seed=$2 reference=/run/reference.$BATS_TEST_NUMBER dir dirs=()
    ((EUID == 0)) || reference=$PWD/reference
    read -r tool mode <<<"$1"
    for dir in "${@:3}"; do dirs+=("$dir/$seed"); done
    mkdir -p "$reference"
    mkdir -m 777 "$reference/$seed" "$A/$seed"
    settle
    "$tool" "$seed" "${STEPS:-1500}" ${mode:+"$mode"} "$reference/$seed" >expected
    "$tool" "$seed" "${STEPS:-1500}" ${mode:+"$mode"} "${dirs[@]}" >actual
    assert_same_results "$seed"
    settle
    tree-state "$reference/$seed" >expected
    for dir in "${dirs[@]}"; do tree-state "$dir" | diff expected -; done
}

compare_with_local() {
    local seed=$1 reference=/run/reference.$1
    mkdir -m 777 "$reference" "$A/$seed"
    sync "$B"
    background tree-state "$B/$seed" "followed.$seed"
    eventually is_watching $!

    env --chdir "$reference" random-calls "$seed" "${STEPS:-1500}" >expected
    env --chdir "$A/$seed" random-calls "$seed" "${STEPS:-1500}" >actual
    assert_same_results "$seed"

    tree-state "$reference" >expected
    eventually cmp -s expected "followed.$seed" || diff expected "followed.$seed"
    sync "$C"
    tree-state "$A/$seed" | diff expected -
    tree-state "$C/$seed" | diff expected -
    kill $!
}

# bats test_tags=root
@test "results, errors and final trees agree, and a remote watcher rebuilds the tree from events" {
    for seed in ${SEEDS:-31 32 40 41 65 66 106}; do compare_with_local "$seed"; done
}

# bats test_tags=root
@test "watchers end on the true tree when all mounts change it at once" {
    chmod 777 "$A"
    settle
    for mount in A B C; do
        background tree-state "${!mount}" $mount.followed
        eventually is_watching $!
    done
    seed=100
    for mount in "$A" "$B" "$C"; do
        background env --chdir "$mount" random-calls $((seed += 1)) "${STEPS:-1500}" >/dev/null
    done
    wait_for "${BACKGROUND_PIDS[@]: -3}"
    settle
    tree-state "$A" >expected
    for mount in A B C; do
        tree-state "${!mount}" | diff expected -
        eventually cmp -s expected $mount.followed || diff expected $mount.followed
    done
}

# bats test_tags=root
@test "successive changes on different mounts, without settling, give a disk's results and tree" {
    for seed in ${SEEDS:-1 3}; do compare_across 'random-calls changes' "$seed" "$A" "$B" "$C"; done
}

@test "fcntl locks of several processes give a disk's results" {
    for seed in ${SEEDS:-1}; do compare_across random-locks "$seed" "$A"; done
}

@test "so do they when the processes are on different mounts" {
    for seed in ${SEEDS:-2 3}; do compare_across random-locks "$seed" "$A" "$B" "$C"; done
}

# bats test_tags=root
@test "with fresh_reads all calls, reads too, can take turns on different mounts" {
    for host in m1 m2 m3; do remount $host fresh_reads; done
    for seed in ${SEEDS:-32}; do compare_across 'random-calls all' "$seed" "$A" "$B" "$C"; done
}
