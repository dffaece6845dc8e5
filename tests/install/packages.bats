#!/usr/bin/env bats
# coordfs is installed in each way, and a TLS cluster runs from there with the build out of sight.
# Overlays keep it all out of the machine's own directories.

export BUILD=build # What is shipped has no sanitizers.

load ../helpers

project_make() {
    env -u PREFIX make --silent -C "$PROJECT" BUILD=build SANITIZE= "$@"
}

overlay() {
    local directory layers
    for directory in /usr /etc /var; do
        layers=/run/layers.$BATS_TEST_NUMBER$directory
        mkdir -p "$layers"/{upper,work}
        mount -t overlay -o "lowerdir=$directory,upperdir=$layers/upper,workdir=$layers/work" \
            overlay $directory
    done
}

setup_file() {
    project_make deb dist
    VERSION=$(coordd --version | cut -d' ' -f2)
    PACKAGE=$BUILD/coordfs_${VERSION}_$(dpkg --print-architecture).deb
    TARBALL=$BUILD/coordfs-$VERSION-$(uname -m).tar.gz
    export PACKAGE TARBALL
}

setup() {
    common_setup
    overlay
    PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin
}

teardown() {
    common_teardown
    umount --lazy /usr /etc /var
    umount --quiet "$BUILD" || :
}

# The cluster is not ten minutes old, so the examples go back to a zxid instead.
run_readme_examples_as_nobody() {
    install -d -o nobody "$A"/{config,web,locks}
    install -o nobody <(echo host=db1) "$A/config/db.conf"
    install <(printf '#!/bin/sh\necho backed up\n') backup.sh
    awk '/^```sh/ { inside = 1; next } /^```/ { exit } inside' "$PROJECT/README.md" |
        sed "s#/coord/#$B/#g; s/10m/$(readlink "$A/@at/now")/" >examples
    settle
    drain_events "$B/config"
    background as_nobody bash -e examples >said 2>errors
    eventually grep -q 'Watches established' errors
    put "$A/config/db.conf" host=db2
    wait_for $!
    settle
    assert_equal "$(head -n 4 said | xargs)" "host=db1 backed up $B/config/ CLOSE_WRITE,CLOSE db.conf host=db1"
    grep -qx +host=db2 said
    assert_holds "$C/web/web1" 10.0.0.5:80
    assert_holds "$C/config/db.conf" host=db1
}

mount_from_fstab() {
    mkdir mnt
    chattr +i mnt
    printf '[mount]\nservers = %s\nkeys = %s\n' "$SERVERS" "$CLUSTER_DIR/keys/client" >conf
    echo "$PWD/conf $PWD/mnt fuse.coordfs _netdev,nofail 0 0" >/etc/fstab
    mount --all 3>&- 4>&-
    mount --all
    assert_holds mnt/config/db.conf host=db1
    umount mnt
    run ! flock mnt/lock true
    cluster stop s1 s2 s3
    assert_refuses 'refused' mount "$PWD/mnt"
    chattr -i mnt
}

use_what_is_in() {
    mount -t tmpfs tmpfs "$BUILD"
    export COORD_BIN=$1/bin
    cluster_up --keys --netns
    run_readme_examples_as_nobody
    run -9 coord lock "$A/lock" -- flock --nonblock --conflict-exit-code 9 "$B/lock" true
    coord vote --help
    man --where coord coordd coordfs
}

@test "from the package" {
    echo 'PRUNEFS="nfs"' >/etc/updatedb.conf
    dpkg --install "$PACKAGE"
    systemd-analyze verify coordd.service coordfs@coord.service
    use_what_is_in /usr
    mount_from_fstab
    cluster down
    # The settings as shipped, and the server as the unit's user.
    install -d -o coordfs /var/lib/coordd
    background setpriv --reuid=coordfs --regid=coordfs --clear-groups \
        coordd serve --config /etc/coordfs/coordfs.conf
    eventually coordd status
    grep -q '^PRUNEFS="fuse.coordfs ' /etc/updatedb.conf
    dpkg --purge coordfs
    assert_holds /etc/updatedb.conf 'PRUNEFS="nfs"'
    [[ ! -e /usr/bin/coordd && -e /var/lib/coordd/tree.db ]]
}

@test "from make install" {
    project_make install
    use_what_is_in /usr/local
    mount_from_fstab
}

@test "from the tarball, in any directory, with no library of the system but glibc" {
    mkdir /var/elsewhere
    tar --extract --file "$TARBALL" --directory /var/elsewhere --strip-components 1
    run -0 ldd /var/elsewhere/bin/*
    assert_line --partial 'libfuse3.so'
    assert_equal "$(grep '=>' <<<"$output" | grep -vE '=> /var/elsewhere/|lib(c|m|pthread)\.so')" ''
    PATH=/var/elsewhere/bin:$PATH
    use_what_is_in /var/elsewhere
}

@test "the tarball needs no glibc newer than 2.34, when built on Debian 12" {
    grep -qx VERSION_CODENAME=bookworm /etc/os-release || skip 'newer systems have libraries that need more'
    tar --extract --file "$TARBALL" --strip-components 1
    run -0 readelf --version-info bin/* lib/coordfs/*
    assert_equal "$(grep -o 'GLIBC_[A-Z0-9._]*' <<<"$output" | sort --version-sort | tail -n 1)" GLIBC_2.34
}
