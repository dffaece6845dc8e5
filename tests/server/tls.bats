#!/usr/bin/env bats
# Keys: who gets in, who is refused and with what cause, and changing them without downtime.

load ../helpers
load shifted-clock
load steady-load

setup_file() {
    cluster_up --keys --zk
    export KEYS=$CLUSTER_DIR/keys S1=127.0.0.1:7110 S1_PEERS=127.0.0.1:7111
}

# assert_refused CAUSE ARG...: `coordd ARG...` fails, and s1 logs that cause anew.
assert_refused() {
    local seen
    seen=$(wc -l <"$CLUSTER_DIR/s1.log")
    run ! coordd "${@:2}"
    eventually logged_after "$seen" "refused.* 127.0.0.1.*$1"
}

logged_after() {
    tail -n "+$(($1 + 1))" "$CLUSTER_DIR/s1.log" | grep -q "$2"
}

# Prints the certificate that a port shows to a client.
certificate_at() {
    openssl s_client -connect "$1" -cert "$KEYS/server/cert.pem" -key "$KEYS/server/key.pem" \
        </dev/null 2>/dev/null | openssl x509
}

shows_certificate() {
    certificate_at "$1" | cmp -s - "$2"
}

reloads() {
    cat "$CLUSTER_DIR"/s?.log | grep -c 'reloaded the keys' || :
}

has_reloads() {
    (($(reloads) >= $1))
}

reload_keys() {
    local before
    before=$(reloads)
    cluster kill -HUP s1 s2 s3
    eventually has_reloads $((before + 3))
    for port in 7110 7111 7112 7120 7130; do
        eventually shows_certificate 127.0.0.1:$port "$KEYS/server/cert.pem"
    done
}

# sign NAME AUTHORITY [OPTION...] has openssl make NAME.key and NAME.pem.
sign() {
    openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-384 -subj "/CN=$1" -days 90 \
        -keyout "$1.key" -out "$1.pem" ${2:+-CA "$2.pem" -CAkey "$2.key"} "${@:3}" 2>/dev/null
}

# own_keys [OPTION...] makes the directories `server` and `client` under one root, with the options
# for the clients' authority.
own_keys() {
    sign root ''
    sign server-ca root -addext basicConstraints=critical,CA:TRUE
    sign client-ca root -addext basicConstraints=critical,CA:TRUE "$@"
    for kind in server client; do
        sign $kind $kind-ca -addext basicConstraints=CA:FALSE \
            -addext extendedKeyUsage=serverAuth,clientAuth
        mkdir $kind
        mv $kind.key $kind/key.pem
        cat $kind.pem $kind-ca.pem >$kind/cert.pem
        cp server-ca.pem $kind
    done
    cp client-ca.pem server
}

@test "keygen makes private keys, and never overwrites any" {
    coordd keygen new
    run stat --format '%a %n' new/*/ new/*/*key.pem
    assert_output "$(printf '%s\n' '700 new/'{authority,client,server}/ \
        '600 new/authority/'{client,server}-ca-key.pem '600 new/'{client,server}/key.pem)"
    openssl verify -x509_strict -CAfile new/server/client-ca.pem new/client/cert.pem
    run ! openssl verify -CAfile new/server/server-ca.pem new/client/cert.pem
    assert_refuses 'already holds keys' coordd keygen new
    chmod o+r new/client/key.pem
    assert_refuses 'key.pem is open to all users' coordd status "$S1" --keys new/client
}

@test "only root may share a key with a group" {
    cp -a "$KEYS/client" shared
    chmod g+r shared/key.pem
    eventually coordd status "$S1" --keys shared
    chown nobody shared/key.pem
    assert_refuses 'key.pem is open to its group' coordd status "$S1" --keys shared
}

@test "the authority alone is enough to renew keys" {
    mkdir safe
    cp -a "$KEYS/authority" safe
    coordd keygen safe --renew
    eventually coordd status "$S1" --keys safe/client
    coordd sessions "$S1" --keys safe/server
    cmp {safe,"$KEYS"}/server/client-ca.pem
}

@test "no key is refused" {
    assert_refused 'does not speak TLS' status "$S1" --insecure
    assert_output --partial 'needs keys'
    seen=$(wc -l <"$CLUSTER_DIR/s1.log")
    run ! openssl s_client -connect "$S1" </dev/null
    eventually logged_after "$seen" 'showed no certificate'
}

@test "another cluster's key is refused, by each side" {
    coordd keygen other
    assert_refused "another cluster's" status "$S1" --keys other/client
    assert_output --partial "not from this cluster's authority"
    cp "$KEYS/client/server-ca.pem" other/server
    assert_refused "not from this cluster's authority" status "$S1" --keys other/server
    assert_refused "not from this cluster's authority" status "$S1_PEERS" --keys other/server
}

@test "an expired key is refused, and one that will soon expire is reported" {
    cp -a "$KEYS" old
    with_clock -3d coordd keygen old --renew --days 1
    assert_refused 'has expired' status "$S1" --keys old/client
    assert_output --partial 'refused our certificate as expired'
    assert_refuses 'cert.pem has expired' coordd serve --data data --keys old/server
    coordd keygen old --renew --days 5
    run -0 eventually coordd status "$S1" --keys old/client
    assert_output --partial 'expires within 5 days'
}

@test "a client key can act neither as a server nor as an administrator" {
    assert_refused 'holds a client key' status "$S1_PEERS" --keys "$KEYS/client"
    assert_refuses 'holds no server key' coordd serve --data data --keys "$KEYS/client"
    session=$(status_of "$A" session)
    for verb in "sessions $S1" "expire $S1 $session" "backup $S1 file"; do
        # shellcheck disable=SC2086 # It is a list of words.
        assert_refused 'needs the server key' $verb --keys "$KEYS/client"
    done
    assert_refuses 'needs the server key' coordd member remove "$S1" 3 --keys "$KEYS/client"
    assert_lists . # No part of a backup is left.
    status_is "$A" session "$session"
}

@test "an authority with critical name constraints is refused by that name" {
    own_keys -addext 'nameConstraints=critical,permitted;DNS:example.org'
    assert_refuses 'client-ca.pem: .* name constraints' coordd serve --data data --keys server
    assert_refuses 'cert.pem: .* name constraints' coordd status "$S1" --keys client
    seen=$(wc -l <"$CLUSTER_DIR/s1.log")
    run ! openssl s_client -connect "$S1" -cert client.pem -key client/key.pem \
        -cert_chain client-ca.pem </dev/null
    eventually logged_after "$seen" 'such as name constraints'
}

hold_half_open() {
    local fd
    for _ in {1..300}; do
        for port in 7110 7111; do
            exec {fd}<>/dev/tcp/127.0.0.1/$port
            ((fd % 4 < 2)) || printf '\x16\x03\x03\x01' >&$fd
        done
    done
    touch holding
    exec sleep infinity
}

@test "half-open handshakes do not block real clients" {
    background hold_half_open
    eventually test -e holding
    coordd status "$S1" --keys "$KEYS/client"
    remount m3 rw
    put "$C/f" through
}

@test "certificates from an operator's own authority work, if they keep clients apart" {
    own_keys
    background coordd serve --data data --id 1 --cluster 1=127.0.0.1:7200 --keys server
    eventually coordd status 127.0.0.1:7200 --keys client
    coordd sessions 127.0.0.1:7200 --keys server
    assert_refuses 'needs the server key' coordd sessions 127.0.0.1:7200 --keys client
    cp root.pem server/server-ca.pem
    assert_refuses 'every client could act as a server' coordd serve --data other --keys server
}

@test "the first expiry in a chain is reported, and not that of an authority that was replaced" {
    own_keys -days 7
    run coordd status "$S1" --keys client
    assert_output --partial 'expires within 7 days: renew it (CN=client-ca)'
    cp "$KEYS"/client/{key,cert}.pem client
    cat client-ca.pem root.pem >client/server-ca.pem
    run coordd status "$S1" --keys client
    assert_output --partial 'expires within 7 days: renew it (CN=client-ca)'
    cat "$KEYS/client/server-ca.pem" >>client/server-ca.pem
    run -0 eventually coordd status "$S1" --keys client
    refute_output --partial 'expires'
}

@test "a client is no server, even if intermediates lead from its authority to the servers'" {
    sign server-ca ''
    sign middle server-ca -addext basicConstraints=critical,CA:TRUE
    sign client-ca middle -addext basicConstraints=critical,CA:TRUE
    for kind in server client; do
        sign $kind $kind-ca -addext basicConstraints=CA:FALSE
        mkdir $kind
        mv $kind.key $kind/key.pem
        cp {server,client}-ca.pem $kind
    done
    cp server.pem server/cert.pem
    cat client.pem client-ca.pem middle.pem >client/cert.pem
    background coordd serve --data data --id 1 --cluster 1=127.0.0.1:7200 --keys server 2>log
    eventually coordd status 127.0.0.1:7200 --keys client
    assert_refuses 'needs the server key' coordd sessions 127.0.0.1:7200 --keys client
    run ! coordd status 127.0.0.1:7201 --keys client
    eventually grep -q 'refused.*holds a client key' log
}

@test "keys and both authorities are replaced under load" {
    start_steady_load
    coordd keygen "$KEYS" --renew
    reload_keys
    cp -a "$KEYS" old
    coordd keygen new
    for file in server/{server,client}-ca.pem client/server-ca.pem; do
        cat "new/$file" >>"$KEYS/$file"
    done
    reload_keys
    for kind in server client; do cp new/$kind/{key,cert}.pem "$KEYS/$kind"; done
    reload_keys
    for kind in server client; do cp new/$kind/*-ca.pem "$KEYS/$kind"; done
    for server in s1 s2 s3; do
        cluster stop $server
        cluster start
    done
    assert_load_was_steady
    cp new/client/server-ca.pem old/client
    assert_refused "not from this cluster's authority" status "$S1" --keys old/client
}

@test "a reload with broken keys keeps the old ones" {
    mv "$KEYS/server/key.pem" key.pem
    cluster kill -HUP s1
    eventually logged_after 0 'keeping the old keys.*key.pem: No such file'
    mv key.pem "$KEYS/server"
    eventually admin status
}
