# The ZooKeeper port of a server that has keys.

load ../helpers
load ../server/keys
load zookeeper

@test "the port takes a client's key, and neither plain text nor no key" {
    cluster_up --zk --keys --servers 1 --mounts 0
    scenario with_tls "$CLUSTER_DIR"/keys/client/{cert,key}.pem
    run -1 scenario with_tls '' ''
    run -1 zk 'exists("/")'
}

@test "a key is granted a long name by its short form" {
    local name
    name=$(printf 'n%.0s' {1..5000})
    cluster_up --zk --keys --servers 1 --mounts 0
    issue app --rw "/zk/$(short_form "$name")"
    scenario granted_long_name "$CLUSTER_DIR/keys/client" app "$name"
}

@test "--zk-insecure leaves TLS off that port, and --zk-root moves its subtree" {
    cluster_up --zk --keys --servers 1 --mounts 1 --serve-flags '--zk-insecure --zk-root /apps/old'
    zk 'create("/n", b"value")'
    eventually has "$A/apps/old/n" value
}
