#!/usr/bin/env bats
# What `make install` puts in place. packages.bats goes on to run a cluster from it.

load ../helpers

setup_file() {
    export PREFIX=$BATS_FILE_TMPDIR/prefix
    project_make install PREFIX="$PREFIX"
}

project_make() {
    make --silent -C "$PROJECT" BUILD="${BUILD#"$PROJECT"/}" "$@"
}

@test "systemd accepts the units, and man the manuals" {
    cp "$PREFIX/lib/systemd/system/coordfs@.service" coordfs@coord.service
    run -0 systemd-analyze verify --man=no ./coordfs@coord.service \
        "$PREFIX"/{lib/systemd/system/coordd.service,share/doc/coordfs/examples/coord.mount}
    assert_output ''
    systemd-analyze security --offline=yes --threshold=20 "$PREFIX/lib/systemd/system/coordd.service"
    run -0 groff -man -ww -z "$PREFIX"/share/man/man{1/coord.1,8/coordd.8,8/coordfs.8}
    assert_output ''
}

@test "the manuals name every flag and option that --help does" {
    for flag in $(coordd --help | cat - <(coordd serve --help) | grep -o -- '--[a-z][a-z-]*'); do
        grep -qF -- "${flag//-/\\-}" "$PREFIX/share/man/man8/coordd.8" || fail "no $flag"
    done
    for option in $(coordfs --help | sed -n 's/^ *-o \([a-z_]*\).*/\1/p'); do
        grep -qE "^\.IP .*\\\\fB$option\b" "$PREFIX/share/man/man8/coordfs.8" || fail "no $option"
    done
}

@test "the example program builds with pkg-config, and announces itself while it runs" {
    read -ra flags < <(PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig pkg-config --cflags --libs libcoord)
    [[ $BUILD == */build ]] || flags+=("-fsanitize=$(tr - , <<<"${BUILD##*/}")")
    cc -Wall -Wextra -Werror "$PREFIX/share/doc/coordfs/examples/announce.c" "${flags[@]}"
    cluster_up --embedded
    background ./a.out "$SERVERS" web1 10.0.0.5:80
    eventually has "$A/web1" 10.0.0.5:80
    kill $! && wait $!
    eventually is_absent "$A/web1"
}

@test "prune-updatedb adds the mount's type once to each updatedb, and takes it out again" {
    prune() {
        unshare --mount sh -c 'mount --bind etc /etc && exec "$0" "$1"' \
            "$PREFIX/share/coordfs/prune-updatedb" "$1"
    }
    mkdir -p etc/cron.daily
    prune add
    assert_equal "$(find etc -type f)" ''
    printf '# PRUNEFS="old"\nPRUNEFS = "nfs proc" # Ours.\n' | tee before >etc/updatedb.conf
    touch etc/cron.daily/locate
    prune add && prune add
    assert_holds etc/updatedb.conf $'# PRUNEFS="old"\nPRUNEFS = "fuse.coordfs nfs proc" # Ours.'
    assert_equal "$(PRUNEFS=nfs sh -c '. etc/updatedb.*.local; echo "$PRUNEFS"')" 'nfs fuse.coordfs'
    prune remove
    cmp before etc/updatedb.conf
    assert_lists etc cron.daily updatedb.conf

    printf 'PRUNEPATHS="/tmp"' >etc/updatedb.conf
    prune add
    assert_holds etc/updatedb.conf $'PRUNEPATHS="/tmp"\nPRUNEFS="fuse.coordfs "'
}

@test "DESTDIR stages it, and uninstall leaves no file" {
    project_make install DESTDIR="$PWD/a stage" PREFIX=/opt/c
    grep -q '^ExecStart=/opt/c/bin/coordd' 'a stage/opt/c/lib/systemd/system/coordd.service'
    [[ -x 'a stage/opt/c/share/coordfs/recipes/vote' ]]
    project_make uninstall DESTDIR="$PWD/a stage" PREFIX=/opt/c
    assert_equal "$(find . ! -type d -o -name 'coord*')" ''
}
