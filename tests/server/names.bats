#!/usr/bin/env bats
# Servers, mounts and verbs find each other through imperfect DNS. The nameservers are mocks on
# loopback, which answer from the local file `zone`.

load ../helpers

CLUSTER=1=n1.test:7100,2=n2.test:7100,3=n3.test:7100
NAMES=n1.test:7100,n2.test:7100,n3.test:7100

setup_file() {
    coordd keygen "$BATS_FILE_TMPDIR/keys" >/dev/null
    export SERVER_KEYS=$BATS_FILE_TMPDIR/keys/server CLIENT_KEYS=$BATS_FILE_TMPDIR/keys/client
}

setup() {
    common_setup
    echo 'hosts: files dns' >nsswitch.conf
    : >hosts
    printf 'nameserver 127.0.0.53\noptions timeout:1 attempts:1\n' >resolv.conf
    for file in nsswitch.conf hosts resolv.conf; do mount --bind $file /etc/$file; done
    printf '127.0.1.%d n%d.test\n' 1 1 2 2 3 3 >zone
    background nameserver 127.0.0.53 zone >asked
    eventually test -s asked
    mkdir mnt
}

teardown() {
    [[ ${BATS_TEST_COMPLETED:-} ]] || tail -n 8 ./*.log
    common_teardown
    umount --lazy --no-canonicalize "$PWD/mnt" 2>/dev/null || :
    umount /etc/{nsswitch.conf,hosts,resolv.conf}
    nft flush ruleset
    ip address flush dev lo scope global
    for pid in "${BACKGROUND_PIDS[@]}"; do eventually has_ended "$pid"; done
}

# serve ID CLUSTER [FLAG...] starts a server, whose pid is then ${PIDS[ID]}.
serve() {
    background coordd serve --data "data$1" --id "$1" --cluster "$2" --keys "$SERVER_KEYS" "${@:3}" \
        2>>"s$1.log"
    PIDS[$1]=$!
}

serve_three() {
    for id in 1 2 3; do serve $id "$CLUSTER"; done
}

verb() {
    coordd "$@" --keys "$SERVER_KEYS"
}

# start_mount SERVERS [OPTIONS]
start_mount() {
    background coordfs "$1" "$PWD/mnt" -f -o "keys=$CLIENT_KEYS${2:+,$2}" 2>>mount.log
}

is_mounted() {
    status_is mnt state connected 2>/dev/null
}

# drop_packets_to IP
drop_packets_to() {
    nft "table ip t { chain c { type filter hook input priority 0; ip daddr $1 drop; }; }"
}

@test "every address of a name is tried, past ones that refuse, are silent or have no route" {
    ip address add 198.18.0.1/32 dev lo
    ip address add 2001:db8::1/128 dev lo
    printf '%s one\n' ::1 2001:db8::1 127.0.2.1 127.0.2.2 198.18.9.9 198.18.0.1 >hosts
    drop_packets_to 127.0.2.1
    for id in 1 2; do serve $id 1=one:7100,2=one:7200 --listen 198.18.0.1; done
    eventually verb status one:7100,one:7200
    start_mount one:7100 session_timeout=1
    eventually is_mounted
    put mnt/f x
}

@test "a slow lookup is waited for, although the first nameserver is dead" {
    background nameserver 127.0.0.54 no-zone >silent
    eventually test -s silent
    printf 'nameserver 127.0.0.54\nnameserver 127.0.0.53\noptions timeout:4\n' >resolv.conf
    for id in 1 2 3; do serve $id "$CLUSTER" --listen 127.0.1.$id; done
    start_mount "$NAMES" session_timeout=3
    run verb status "$NAMES"
    assert_equal "$(grep -cE 'role=(leader|follower|electing)' <<<"$output")" 3
    eventually is_mounted
    put mnt/f x
}

@test "while DNS is down a mount keeps its lock through an upgrade and a failover, and servers meet again" {
    serve_three
    eventually verb status "$NAMES"
    start_mount n1.test:7100
    daemon=$!
    eventually is_mounted
    session=$(status_of mnt session)
    join_lock_queue mnt/lock holder
    holder=$!
    rm zone
    coordfs --upgrade $daemon
    eventually is_mounted
    id=$(status_of mnt server | cut -c 2)
    kill -KILL "${PIDS[id]}"
    put mnt/f x
    status_is mnt session "$session"
    run ! has_ended $holder

    eventually has_ended "${PIDS[id]}"
    serve "$id" "$CLUSTER" --listen "127.0.1.$id" # It can look nobody up, so the others must dial.
    eventually verb status 127.0.1.1:7100,127.0.1.2:7100,127.0.1.3:7100
}

@test "a mount follows a name to its new address" {
    serve 1 1=n1.test:7100
    eventually verb status n1.test:7100
    start_mount n1.test:7100
    eventually is_mounted
    kill -KILL "${PIDS[1]}"
    eventually has_ended "${PIDS[1]}"
    drop_packets_to 127.0.1.1
    echo 127.0.1.9 n1.test >zone
    serve 1 1=n1.test:7100
    put mnt/f x
}

@test "one name for all servers leads past one that accepts connections but is frozen" {
    printf '127.0.1.%d all.test\n' 1 2 3 >>zone
    serve_three
    eventually verb status "$NAMES"
    verb sessions all.test:7100
    kill -STOP "${PIDS[1]}"
    eventually verb status n2.test:7100,n3.test:7100
    start_mount all.test:7100 session_timeout=2
    eventually is_mounted
}

@test "the keys are checked at whatever address a name leads to" {
    serve 1 1=n1.test:7100
    eventually verb status n1.test:7100
    coordd keygen other
    run ! coordd status n1.test:7100 --keys other/server
    assert_output --regexp 'certificate|authority'
}

@test "IP addresses work on a host that has only IPv6, without DNS" {
    ip address add 2001:db8::1/128 dev lo
    servers='127.0.0.1:7100,[2001:db8::1]:7200,[::1]:7300'
    for id in 1 2 3; do serve $id '1=127.0.0.1:7100,2=[2001:db8::1]:7200,3=[::1]:7300'; done
    eventually verb status "$servers"
    start_mount 127.0.0.1:7100
    eventually is_mounted
    assert_holds asked ready
}

@test "errors name DNS when it is the cause" {
    assert_fails_with 'does not resolve (DNS: Name or service not known)' verb sessions typo.test:7100
    assert_fails_with 'Connection refused' verb sessions n1.test:7100
    assert_refuses 'cannot listen on typo.test:710.: .*DNS' verb serve --data data --id 1 --cluster 1=typo.test:7100
    rm zone
    start_mount n1.test:7100 session_timeout=1
    serve 1 "$CLUSTER" --listen 127.0.1.1
    assert_fails_with '(DNS: Temporary failure' verb sessions n1.test:7100
    eventually grep -q 'cannot reach server 2 at n2.test:7101: .*DNS' s1.log
    eventually grep -q 'cannot reach the cluster: n1.test:7100: .*DNS: Temporary failure' mount.log
}
