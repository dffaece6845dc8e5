# Keys of the hosts' own, for a cluster that was started with --keys.
# shellcheck shell=bash

# key VERB [ARG...] runs `coordd key` against the cluster.
key() {
    # shellcheck disable=SC2086 # ADMIN_KEYS is a list of words.
    coordd key "$1" "$SERVERS" "${@:2}" $ADMIN_KEYS
}

# issue NAME [GRANT...] puts that key in the local directory NAME.
issue() {
    key issue "$1" --authority "$CLUSTER_DIR/keys/authority" --out "$PWD/$1" "${@:2}"
}

# mount_as HOST NAME [OPTIONS] mounts that host with an issued key until the end of the test.
mount_as() {
    remount "$1" "keys=$PWD/$2${3:+,$3}"
}

# assert_shut_out DIR CAUSE: the key in DIR gets no mount.
assert_shut_out() {
    mkdir -p refused
    assert_fails_with "$2" timeout 60 coordfs "$SERVERS" refused -o "keys=$PWD/$1"
}
