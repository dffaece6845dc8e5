#!/usr/bin/env bats
# `coordd key`, with real certificates, servers and mounts. tests/unit/keys_sweep_test.c tries every
# request that a narrow key could send.

load ../helpers
load keys

append_for_ever() {
    for ((n = 1; ; n++)); do
        echo $n | dd of="$1" oflag=append conv=notrunc,fsync status=none && echo $n >>"$2"
    done
}

is_refused_by() {
    [[ $(coordd status "$(cluster address "$1")" --keys "$2" 2>&1) == *'is revoked'* ]]
}

@test "keys are issued, granted, renewed, revoked and listed" {
    cluster_up --keys --servers 1 --mounts 2
    mkdir -p "$A"/{shared,secret}
    put "$A/shared/f" everyone
    issue web17 --rw /teams/web/ --ro /shared
    issue laptop --ro / --uid 1000
    run -0 key list
    assert_output "key=web17 state=active rw=/teams/web ro=/shared
key=laptop state=active uid=1000 gid=1000 ro=/
key=client state=active rw=/"
    assert_equal "$(stat --format %a web17 web17/key.pem)" $'700\n600'
    openssl verify -x509_strict -CAfile "$CLUSTER_DIR/keys/server/client-ca.pem" web17/cert.pem

    mount_as m2 web17
    assert_lists "$B" shared teams
    put "$B/teams/web/f" mine
    assert_fails_with 'Permission denied' mkdir "$B/shared/d"
    assert_fails_with 'Permission denied' flock "$B/shared/f" true
    flock --shared "$B/shared/f" true

    key grant web17 --ro /secret --rw '/a b'
    eventually lists "$B" 'a b' secret
    cp -a web17 old
    issue web17
    run ! cmp -s {old,web17}/cert.pem
    mount_as m2 old
    key revoke web17
    issue web17
    assert_shut_out old 'the key web17 is revoked'
    mount_as m2 web17
    key grant laptop --uid any
    key revoke client
    run -0 key list
    assert_output 'key=web17 state=active ro=/secret rw=/a\x20b
key=laptop state=active ro=/
key=client state=revoked rw=/'
    put "$B/a b/f" 'after the shared key'
}

@test "the manual's loop gives each host its key, and can be run again to renew them" {
    cluster_up --keys --servers 1 --mounts 2
    ln -s cluster/keys keys
    printf '%s\n' 'web17 --rw /web --ro /shared' 'desk --rw /' >hosts
    {
        echo 'ssh() { :; }; scp() { mkdir -p "${3%%:*}" && cp -rp "$2" "${3%%:*}"; }'
        sed -n '/^servers=one:7100/,/^```/p' "$PROJECT/docs/operations.md" |
            sed "\$d; 1s/=.*/=$SERVERS/"
    } >deploy
    bash -e deploy
    bash -e deploy
    assert_equal "$(key list)" 'key=web17 state=active rw=/web ro=/shared
key=desk state=active rw=/
key=client state=revoked rw=/'
    mount_as m2 web17/client root=/web
    put "$B/f" deployed
}

@test "bad requests name their cause, and change nothing" {
    cluster_up --keys --servers 1 --mounts 0
    assert_refuses 'needs --rw PATH or --ro PATH' issue web
    assert_refuses 'no path from' issue web --rw web
    assert_refuses 'no path from' issue web --rw /web/../secret
    assert_refuses 'one for each path' issue web --rw /web --ro /web/
    assert_refuses 'no name for a key' issue 'web,OU=x' --rw /web
    assert_refuses 'takes a number' issue web --rw /web --uid alice
    assert_refuses 'cannot read the authority' key issue web --authority . --out o --rw /web
    assert_refuses "holds a server's keys" \
        key issue web --authority "$CLUSTER_DIR/keys/authority" --out "$CLUSTER_DIR/keys/server" --rw /web
    assert_refuses 'needs --rw PATH' key grant web
    assert_refuses 'no key and no session has that name' key revoke wbe
    assert_refuses 'common name alone' key revoke CN=web
    assert_equal "$(key list)" 'key=client state=active rw=/'

    issue all --rw /
    issue narrow --rw /web
    assert_refuses 'needs the server key' coordd key list "$SERVERS" --keys all
    assert_refuses 'needs the server key' coordd key grant "$SERVERS" all --rw / --keys all
    assert_refuses 'needs the server key' coordd sessions "$SERVERS" --keys narrow
    coordd sessions "$SERVERS" --keys all
    key revoke narrow
    assert_refuses 'is revoked' key grant narrow --rw /web
}

@test "a certificate from an operator's own authority is known by its common name" {
    cluster_up --keys --servers 1 --mounts 2
    local authority=$CLUSTER_DIR/keys/authority
    mkdir -p own "$A"/{db,web}
    cp "$authority/server-ca.pem" own
    openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout own/key.pem \
        -out own/cert.pem -subj '/O=Example/CN=db 1.example.org' -addext basicConstraints=CA:FALSE \
        -CA "$authority/client-ca.pem" -CAkey "$authority/client-ca-key.pem" 2>/dev/null
    mount_as m2 own
    assert_lists "$B" db web
    key grant 'db 1.example.org' --rw /db
    eventually lists "$B" db
    key revoke 'db 1.example.org'
    assert_shut_out own 'the key db 1.example.org is revoked'
}

@test "a revocation holds under load, across a change of leader, and after a restore" {
    cluster_up --keys
    issue good --rw /web
    issue stolen --rw /web
    mount_as m2 good
    mount_as m3 stolen session_timeout=2
    touch "$B"/web/{good,stolen,lock}
    sync "$C"
    background append_for_ever "$B/web/good" good.acknowledged
    background append_for_ever "$C/web/stolen" stolen.acknowledged 2>/dev/null
    join_lock_queue "$C/web/lock" thief
    local thief=$!
    eventually has_lines stolen.acknowledged 20

    key revoke stolen
    sync "$A"
    cp "$A/web/stolen" at-revocation
    leader=$(cluster leader)
    kill_leader
    flock "$B/web/lock" true
    has_ended $thief
    eventually has_lines good.acknowledged $(($(wc -l <good.acknowledged) + 20))
    cluster start "$leader"
    for server in s1 s2 s3; do eventually is_refused_by $server stolen; done
    sync "$A"
    cmp at-revocation "$A/web/stolen"
    (($(wc -l <stolen.acknowledged) <= $(wc -l <at-revocation)))

    admin backup saved
    issue later --rw /web
    for pid in "${BACKGROUND_PIDS[@]}"; do kill -KILL -- "-$pid" 2>/dev/null || :; done
    cluster down
    rm -r cluster/s?/
    coordd restore saved --data cluster/s1
    cluster_up --keys --mounts 2
    assert_shut_out stolen 'the key stolen is revoked'
    assert_shut_out later 'the key later is not known to this cluster'
    mount_as m2 good
    put "$B/web/f" restored
    assert_fails_with 'Permission denied' mkdir "$B/outside"
}
