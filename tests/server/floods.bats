#!/usr/bin/env bats
# Clients that flood a server and never read cost it bounded memory, and cost others nothing but time.

load ../helpers

setup() {
    cluster_up --servers 1 --mounts 1 --mount-options session_timeout=2
    cd "$BATS_TEST_TMPDIR" || return
}

resident_megabytes() {
    awk '/^VmRSS/ { print int($2 / 1024) }' "/proc/$(cluster pid s1)/status"
}

# Keeps writing for longer than the session's timeout.
write_through_flood() {
    local until=$(($(now_ms) + 2500))
    while (($(now_ms) < until)); do
        echo alive >"$A/f" || return
        sleep 0.1
    done
}

@test "floods of reads, writes and pings neither exhaust a server nor cost a mount its session" {
    head -c 1M /dev/zero >"$A/@data"
    echo here >"$A/@ephemeral/me"
    session=$(status_of "$A" session)
    for kind in reads pings writes; do
        background flood "${SERVERS##*:}" 4 $kind >$kind.out
        eventually has $kind.out flooding
    done

    untraced write_through_flood
    assert status_is "$A" session "$session"
    assert has "$A/me" here
    # Unchecked, the answers to those reads alone would take gigabytes. ASan holds 256 MB back.
    assert [ "$(resident_megabytes)" -lt 900 ]
}
