# coord on a mount that is cut off, paused or dead, and in a cluster without a quorum.

load coord

setup_file() {
    cluster_up --netns --mount-options session_timeout=2
}

@test "waiters sit out a cut, never take it for absence, and catch up" {
    mkdir "$A/d"
    touch "$A/gate" "$A/d/member"
    echo 1 >"$A/conf"
    settle
    start gone wait --gone "$B/gate"
    start empty wait --empty "$B/d"
    start printer watch -r "$B/d"
    start reloader watch "$B/conf" -- cat "$B/conf"
    start voter vote "$B/v" 2 b commit
    start_party member register "$B/web" addr
    coord queue put "$B/q" item
    start_party worker queue take "$B/q"
    enters member worker
    start party barrier "$B/b" 2
    start_party inside barrier --name inside "$B/b2" 2
    waits gone empty printer voter party inside
    eventually has reloader.out 1
    waits_after_command reloader

    # These two are counted, but cannot hear of it before the cut.
    for name in party inside; do signal STOP $name && eventually is_paused "${PID[$name]}"; done
    coord barrier --timeout 20 "$A/b" 2
    start partner barrier "$A/b2" 2 -- true
    coord wait --timeout 20 --count 1 --prefix round- "$A/b2"
    cluster cut m2
    eventually status_is "$ROOT_B" serving no
    for name in party inside; do signal CONT $name; done
    start late wait "$B/new"
    start taker queue take "$B/q2"
    start latecomer lock "$B/l" -- true
    for verb in 'wait --gone' 'wait --empty' 'queue take' leader; do
        # shellcheck disable=SC2086
        run -3 coord $verb --timeout 0.05 "$B/nothing"
        assert_output --partial 'cut off'
    done
    run -3 coord lock -n "$B/l" -- true
    run -3 coord create "$B/f"
    run -3 coord stat "$B/gate"
    coord wait --gone --timeout 20 "$A/web"
    let_out worker
    echo 2 >"$A/conf" && echo 3 >"$A/conf"
    touch "$A/new" "$A/d/other"
    coord queue put "$A/q2" news
    assert_equal "$(coord vote "$A/v" 2 a commit)" commit
    waits gone empty late taker latecomer

    cluster heal
    ends 0 late taker latecomer voter worker party
    ends 3 inside
    ends 1 partner
    has partner.err "coord: $A/b2: inside died"
    has voter.out commit
    eventually lists "$A/q"
    eventually has "$A/web" addr
    eventually has reloader.out $'1\n3'
    eventually has printer.out "created $B/d/other"
    waits gone empty
    rm "$A/gate" "$A"/d/*
    ends 0 gone empty
    let_out member
    ends 0 member
}

@test "a holder that is cut off has stopped, with its whole group, before its successor starts" {
    work='trap "" TERM; bash -c "for fd in {3..20}; do exec {fd}>&-; done
        while :; do echo old >>$0; sleep 0.01; done"; :'
    start old-lock lock "$A/l" -- sh -c "$work" lock.log
    start old-leader elect "$A/e" old -- sh -c "$work" elect.log
    eventually test -s lock.log -a -s elect.log
    start lock lock "$B/l" -- sh -c 'echo new >>lock.log; sleep 0.1'
    start leader elect "$B/e" new -- sh -c 'echo new >>elect.log; sleep 0.1'
    cluster cut m1
    ends 0 lock leader
    assert_equal "$(uniq lock.log | xargs) $(uniq elect.log | xargs)" 'old new old new'
}

@test "coord ends its command by itself on a mount that does not, and trusts no stale read" {
    remount m1 lock_loss=ignore
    remount m2 stale_reads
    start_party a lock "$A/l"
    enters a
    eventually lists "$B" l
    cluster cut m1
    cluster cut m2
    ends 3 a
    has_ended "$(<a.pid)"
    eventually status_is "$ROOT_B" state suspended
    run -3 coord wait --timeout 0 "$B/l"
    cluster heal
}

@test "a holder that was paused past its session has its fence refused" {
    coord create "$A/value" 0
    start_party old lock "$A/l"
    enters old
    session=$(status_of "$A" session)
    cluster kill -STOP m1
    start_party new lock "$B/l"
    enters new
    cluster kill -CONT m1
    eventually has_ended "$(<old.pid)"
    eventually has_session_after "$ROOT_A" "$session"
    run -1 coord txn <<<"check $A/l fence $(<old.fence)"$'\n'"set $A/value stale"
    has "$B/value" 0
}

@test "a change or a lock follows a rename, removal or symlink swap that this host has yet to hear of" {
    mkdir "$A/v1" "$A/v2" "$A/q"
    touch "$A/v1/f" "$A/v2/f" "$A/l"
    ln -s v1 "$A/current"
    settle
    cat "$B"/v?/f "$B/l"
    cluster deafen m2
    (cd "$A" && ln -s v2 next && mv -T next current && mv q old-q && rm l)
    start set set "$B/current/f" new
    start create create "$B/current/made"
    start lock lock "$B/l" -- true
    start put queue put "$B/q" item
    start elect elect "$B/current/e" me -- true
    start once once --every 1d "$B/current/o" -- true
    start register register "$B/current/r" me -- test -e "$B/v2/r"
    for pid in "${PID[@]}"; do eventually eval "is_waiting_for_mount $pid || is_parked $pid"; done
    cluster heal
    ends 0 "${!PID[@]}"
    settle
    assert_lists "$A/v1" f
    assert_lists "$A/v2" e f made o
    assert_lists "$A/old-q"
    [[ $(<"$A/v2/f") == new && ! -s $A/v1/f && -e $A/l ]]
}

@test "register, elect --rejoin and a queue's loop carry on after a cut, and after a remount" {
    start_party member register "$B/web" addr
    start leader elect --rejoin "$B/e" me -- sh -c 'trap "" TERM; echo led >>terms; exec sleep 99'
    start worker queue take --loop "$B/q" -- sh -c 'cat >>worked'
    enters member
    eventually has_lines terms 1
    cluster cut m2
    coord wait --gone --timeout 20 "$A/web"
    cluster heal
    eventually has_lines terms 2
    count=2
    for signal in TERM KILL; do
        session=$(status_of "$ROOT_B" session)
        cluster kill "-$signal" m2
        eventually eval '! cluster pid m2 >/dev/null 2>&1'
        cluster start m2
        coord queue put "$A/q" $signal
        eventually has_lines terms $((++count))
        eventually grep -q $signal worked
        eventually eval "attribute '$A/web' owner 2>/dev/null | grep -qv 'session=$session '"
    done
    has "$A/web" addr
    let_out member
    ends 0 member
    is_absent "$B/web"
}

@test "waiters sit out a loss of quorum" {
    start_party holder lock "$A/l"
    enters holder
    start_party waiter lock "$B/l"
    eventually lock_has_users "$A/l" 2
    start a barrier "$A/b" 2
    start voter vote "$C/v" 2 c commit
    waits a voter
    cluster kill s1 s2
    eventually has_ended "${PID[holder]}"
    eventually status_is "$ROOT_B" serving no
    start b barrier "$B/b" 2
    start second vote "$B/v" 2 b commit
    cluster start
    ends 0 a b voter second
    enters waiter
    assert_equal "$(cat voter.out second.out | xargs)" 'commit commit'
}

@test "wait and watch go on when a crashed mount is resumed" {
    remount m3 session_timeout=30
    mkdir "$C/d"
    start waiter wait "$C/d/last"
    start watcher watch -r "$C"
    for name in first last; do
        waits waiter watcher
        cluster kill m3
        mkdir "$A/d/$name"
        cluster start m3
        eventually grep -qx "created $C/d/$name" watcher.out
    done
    ends 0 waiter
    assert_holds watcher.out "created $C/d/first"$'\n'"created $C/d/last"
}

@test "when the mount's daemon dies and no other comes, waiters exit 3 and holders end" {
    start waiter wait "$C/f"
    start watcher watch "$C"
    start_party holder lock "$C/l"
    enters holder
    waits waiter watcher
    cluster kill m3
    ends 3 waiter watcher
    eventually has_ended "$(<holder.pid)"
    run -3 coord wait --gone "$C/f"
    assert_output "coord: $C/f: the mount's daemon is gone"
}
