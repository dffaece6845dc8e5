# How the ZooKeeper port admits clients, and what it tells monitoring tools.

load ../helpers
load zookeeper

setup_file() {
    cluster_up --zk --mounts 1
}

words() {
    /usr/bin/python3 -m words "$1"
}

# serve_alone HOST:PORT FLAG... starts another server, whose port is then $ZK.
serve_alone() {
    background coordd serve --data alone --insecure --zk "$@"
    ZK=127.0.0.1:${1##*:}
    eventually zk 'exists("/")' &>/dev/null
}

@test "stat, srvr and cons have ZooKeeper's lines, and count each frame" {
    words traffic
}

@test "mntr and wchs count the port's nodes and watches, and not those of mounts" {
    touch "$A/outside"
    words counts
}

@test "dump names only the ephemerals that anyone could list" {
    words dump
}

@test "conf and envi describe the server" {
    words setup
}

@test "a write that waits for an election shows in the latency" {
    words latency
}

@test "timeouts are kept between 4 and 40 s, or as the flags say" {
    run -0 scenario timeouts "$(zk_of s1)" -1 1000 4001 600000
    assert_output '4000 4000 4001 40000'
    serve_alone 127.0.0.1:2181 --zk-min-timeout 2 --zk-max-timeout 900
    run -0 scenario timeouts "$ZK" 1000 600000 1000000
    assert_output '2000 600000 900000'
}

@test "flags that cannot hold are refused" {
    local serve=(timeout 10 coordd serve --data none --insecure)
    assert_refuses 'min-timeout .* is above' "${serve[@]}" --zk 127.0.0.1:2181 --zk-min-timeout 41
    assert_refuses 'max-timeout takes' "${serve[@]}" --zk 127.0.0.1:2181 --zk-max-timeout 0
    assert_refuses 'needs? --zk$' "${serve[@]}" --zk-max-timeout 60
}

@test "an ip ACL matches an IPv4 client of a listener on all addresses" {
    serve_alone '[::]:2181'
    run -0 zk 'create("/v4", b"seen", [(1, "ip", "127.0.0.0/8")])' 'get("/v4")'
    assert_line "b'seen'"
}

@test "an empty container is removed after the period that is set" {
    serve_alone 127.0.0.1:2181 --zk-container-sweep 0.1
    zk 'create("/box", mode=CONTAINER, opcode=19)' 'create("/box/n")' 'delete("/box/n")'
    within 8 zk_says 'exists("/box")' 'error -101'
}

@test "a server that has no leader for longer than an election turns new clients away" {
    scenario turned_away
}
