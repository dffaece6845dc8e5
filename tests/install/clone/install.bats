#!/usr/bin/env bats
# A fresh clone is installed in each way and deleted, and a TLS cluster runs from what is left.
# `make test-install` runs this. Overlays keep it all out of the machine's own directories.

load ../../helpers

overlay() {
    local directory layers
    for directory in /usr /etc /var; do
        layers=$BATS_TEST_TMPDIR/layers$directory
        mkdir -p "$layers"/{upper,work}
        mount -t overlay -o "lowerdir=$directory,upperdir=$layers/upper,workdir=$layers/work" \
            overlay $directory
    done
}

setup_file() {
    git clone --quiet "$PROJECT" "$BATS_FILE_TMPDIR/built"
    env -u BUILD make --silent --jobs="$(nproc)" -C "$BATS_FILE_TMPDIR/built" deb
}

setup() {
    common_setup
    overlay
    PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin
}

teardown() {
    common_teardown
    umount --lazy /usr /etc /var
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
    export COORD_BIN=$1/bin
    cluster_up --keys --netns
    run_readme_examples_as_nobody
    mount_from_fstab
    man --where coord coordd coordfs
    cluster down
}

@test "from the package" {
    echo 'PRUNEFS="nfs"' >/etc/updatedb.conf
    dpkg --install "$BATS_FILE_TMPDIR"/built/build/coordfs_*.deb
    systemd-analyze verify coordd.service coordfs@coord.service
    use_what_is_in /usr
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

@test "from make install, with the clone deleted" {
    env -u BUILD make --silent -C "$BATS_FILE_TMPDIR/built" install
    rm -r "$BATS_FILE_TMPDIR/built"
    use_what_is_in /usr/local
}
