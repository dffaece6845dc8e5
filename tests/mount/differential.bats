#!/usr/bin/env bats
# Random system calls give the same results on a mount as on a local file system.
# SEEDS and STEPS choose the runs.

load ../helpers

setup_file() {
    cluster_up
}

compare_with_local() {
    local seed=$1 reference=/run/reference.$1
    mkdir -m 777 "$reference" "$A/$seed"
    sync "$B"
    background tree-state "$B/$seed" "followed.$seed"
    eventually is_watching $!

    env --chdir "$reference" random-calls "$seed" "${STEPS:-1500}" >expected
    env --chdir "$A/$seed" random-calls "$seed" "${STEPS:-1500}" >actual
    cmp -s expected actual || fail "seed $seed, < local, > mount: $(diff expected actual | grep -m 1 '^<')
        $(diff expected actual | grep -m 1 '^>')"

    tree-state "$reference" >expected
    eventually cmp -s expected "followed.$seed" || diff expected "followed.$seed"
    sync "$C"
    tree-state "$A/$seed" | diff expected -
    tree-state "$C/$seed" | diff expected -
    kill $!
}

@test "results, errors and final trees agree, and a remote watcher rebuilds the tree from events" {
    for seed in ${SEEDS:-32 40 41 65 106}; do compare_with_local "$seed"; done
}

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
    # A path can give ESTALE while a directory's rename is replayed, so let the replays end.
    mkdir "$A/end-A" "$B/end-B"
    eventually grep -q end-B A.followed
    for mount in B C; do eventually grep -q end-A $mount.followed; done
    settle
    tree-state "$A" >expected
    for mount in A B C; do
        tree-state "${!mount}" | diff expected -
        eventually cmp -s expected $mount.followed || diff expected $mount.followed
    done
}
