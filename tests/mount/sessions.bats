#!/usr/bin/env bats
# When a session ends, when it must not, and what the mount restores afterwards.

load ../helpers

setup_file() {
    cluster_up --netns
}

@test "umount removes ephemeral files at once" {
    echo x >"$A/@ephemeral/e"
    eventually lists "$B" e
    umount "$ROOT_A"
    within 2 lists "$B"
    cluster stop m1
}

@test "after kill -9 of a mount its files vanish everywhere within the timeout, with an event" {
    remount m1 session_timeout=2
    echo x >"$A/@ephemeral/e"
    drain_events "$B"
    record_changes "$B"
    cluster kill m1
    assert_lists "$B" e
    within 3 lists "$B"
    within 1 lists "$C"
    assert_events "$C" 'DELETE e'
}

# A session that ends on time, for telling that the same time has passed for all others.
outlast_a_timeout() {
    remount m3 session_timeout=2
    echo x >"$C/@ephemeral/clock"
    cluster kill m3
    sync "$B"
    eventually is_absent "$B/clock"
}

@test "kill -9 of the leader removes no ephemeral file" {
    remount m1 session_timeout=2
    claim "$A/@ephemeral/e" x
    session=$(status_of "$A" session)
    kill_leader
    outlast_a_timeout
    assert_lists "$B" e
    status_is "$A" session "$session"
}

@test "neither a loss of quorum nor a full restart, longer than the timeout, expires a session" {
    remount m1 session_timeout=2
    claim "$A/@ephemeral/e" x
    session=$(status_of "$A" session)
    cluster kill s1 s2
    eventually eval '! ls "$A" 2>/dev/null'
    cluster kill s3
    cluster start
    outlast_a_timeout
    assert_lists "$B" e
    status_is "$A" session "$session"
}

@test "when a mount and the leader die together, its files go on every replica" {
    remount m1 session_timeout=1
    echo x >"$A/@ephemeral/e"
    leader=$(cluster leader)
    cluster kill m1 "$leader"
    sync "$B"
    eventually lists "$B"
    cluster start "$leader"
    mkdir view
    for server in s1 s2 s3; do
        coordfs "$(cluster address $server)" view -o "insecure,root=$TREE_TOP" 3>&-
        sync view
        assert_lists "view/${A##*/}"
        umount view
    done
}

@test "after an expiry the mount opens a new session, and restores only what is still its own" {
    remount m1 session_timeout=2
    for name in kept rewritten removed taken; do echo $name >"$A/@ephemeral/$name"; done
    claim "$A/@ephemeral/claim" x
    echo x >"$A/@ephemeral/@sequential/s"
    exec 5>"$A/@held/held" 6>"$A/@held/closed"
    echo held >&5
    echo closed >&6
    echo newer >"$A/rewritten"
    chmod 640 "$A/kept"
    settle
    session=$(status_of "$A" session)

    cluster cut m1
    rm "$B/removed"
    echo successor >"$B/@ephemeral/taken"
    eventually lists "$B" taken
    rm "$B/taken"
    exec 6>&-
    cluster heal

    eventually has_session_after "$A" "$session"
    eventually lists "$B" held kept rewritten
    put "$A/after" x
    settle
    assert_lists "$B" after held kept rewritten
    assert_equal "$(cat "$B"/{held,kept,rewritten})" $'held\nkept\nnewer'
    assert_equal "$(stat -c %a "$B/kept")" 640
    exec 5>&-
    eventually lists "$B" after kept rewritten
}

@test "a restoration does not displace a file made meanwhile" {
    remount m1 session_timeout=1
    echo old >"$A/@ephemeral/web"
    echo x >"$A/@ephemeral/witness"
    settle
    cluster cut m1
    eventually lists "$B"
    echo new >"$B/@ephemeral/web"
    cluster heal
    eventually lists "$B" web witness
    settle
    assert_holds "$A/web" new
}

@test "a session that an administrator ends is replaced, with its registrations" {
    echo x >"$A/@ephemeral/registration"
    claim "$A/@ephemeral/claim" x
    drain_events "$B"
    record_changes "$B"
    expire_session "$A"
    eventually grep -qx 'CREATE registration' events
    assert_lists "$B" registration
}

@test "so is one that has too many registrations to lose in one commit" {
    make-files "$A/@ephemeral" 1 1100
    expire_session "$A"
    coord wait --count 1100 --timeout 20 "$A"
    remount m1
    settle
    assert_lists "$B"
}

@test "a reservation ends with its session" {
    remount m1 session_timeout=1
    start_calls open "$A/f" wronly,creat,excl pause
    run ! claim "$B/f" rival
    cluster kill m1
    eventually claim "$B/f" rival
}
