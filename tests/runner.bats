#!/usr/bin/env bats
# The test runner itself: each way for a suite to go wrong must fail the run.

load helpers

# Runs a suite of one test with the given body, free of this suite's own bats and its scratch space.
run_suite() {
    printf '%s "inner" {\n%s\n}\n' @test "$1" >inner.bats
    cd "$PROJECT" || return
    run env -i PATH="${PATH//$BATS_LIBEXEC:/}" "${@:2}" \
        unshare --mount sh -c 'mount -t tmpfs tmpfs /mnt && TMPDIR=/mnt exec tests/run "$0"' \
        "$BATS_TEST_TMPDIR/inner.bats" 3>&-
}

@test "a passing suite is counted, and sees no network but its own loopback" {
    run_suite '[[ $(ip -brief link show up | cut -d" " -f1) == lo ]]'
    assert_success
    assert_line '1 passed, 0 failed'
}

@test "a failed assertion fails the run" {
    run_suite false
    assert_failure
    assert_line '0 passed, 1 failed'
}

@test "a broken invariant in a daemon's log fails the run" {
    run_suite 'echo "coordd: zab.c:1: broken invariant: x" >"$BATS_TEST_TMPDIR/s1.log"'
    assert_failure
    assert_line '1 passed, 1 failed'
}

@test "a suite that hangs is stopped and fails the run" {
    run_suite 'sleep 600' SUITE_SECONDS=1
    assert_failure
    assert_output --partial 'was stopped after 1 s'
}
