#!/usr/bin/env bats
# The quotas of directories, as `coord quota`, df and writers meet them.
# bats file_tags=root

load ../helpers
load ../server/keys

setup_file() {
    cluster_up --keys --servers 1 --mounts 2
}

df_of() {
    df --block-size 1K --output=size,used "$1" | awk 'NR == 2 { print $1, $2 }'
}

fill() {
    bash -c 'printf "%$1s" "" >$0' "$@"
}

@test "a quota counts all below it, shows in df, and refuses at write" {
    mkdir -p "$A/web/deep"
    coord quota "$A/web" 100K
    assert_equal "$(df_of "$A/web/deep")" '100 4'
    assert_fails_with 'Disk quota exceeded' fill "$B/web/deep/f" 200000
    fill "$B/web/deep/f" 80000
    assert_fails_with 'Disk quota exceeded' fill "$A/web/deep/f" 200000
    assert_fails_with 'Disk quota exceeded' bash -c 'printf %40000s "" >>$0' "$A/web/deep/f"
    fill "$A/outside" 200000
    assert_fails_with 'Disk quota exceeded' mv "$A/outside" "$A/web"
    rm -f "$A/web/outside"
    used=$((2 * 128 + 5 + $(stat --format %s "$A/web/deep/f")))
    assert_equal "$(coord quota "$B/web")" "used=$used"$'\nquota=102400'
    assert_equal "$(coord quota --json "$B/web/deep")" "{\"used\":$((used - 132)),\"quota\":0}"
    refute [ "$(df_of "$A")" = "$(df_of "$A/web")" ]
    coord quota "$A/web" none
    mv "$B/outside" "$B/web"
    status_is "$A" unsent 0
    status_is "$B" unsent 0
}

@test "a full directory refuses a new file at open, and can be emptied" {
    fill "$A/f" 5000
    coord quota "$A" 4K
    for name in g @ephemeral/e @sequential/s; do
        assert_fails_with 'Disk quota exceeded' bash -c ': >$0' "$B/$name"
    done
    assert_fails_with 'Disk quota exceeded' mkdir "$B/d"
    assert_fails_with 'Disk quota exceeded' coord create "$B/g" x
    fill "$B/f" 4500
    rm "$B/f"
    fill "$B/g" 1000
}

@test "the files that one host has open share a quota" {
    coord quota "$A" 100K
    run python3 -c '
import os, sys
files = [os.open(f"{sys.argv[1]}/{n}", os.O_WRONLY | os.O_CREAT) for n in range(3)]
for fd in files:
    os.write(fd, bytes(40000))' "$A"
    assert_output --partial 'Disk quota exceeded'
    (($(coord quota --field used "$A") <= 102400))
}

@test "only root sets a quota, on a host that may write above it" {
    local top=${A#"$ROOT_A"}
    install -d -o nobody "$A"/web{,/own}
    assert_refuses 'only root can set a quota' as_nobody coord quota "$A/web/own" 1M
    assert_refuses 'is no size' coord quota "$A/web" lots
    coord quota "$A/web" 1M
    issue web --rw "$top/web"
    mount_as m2 web "root=$top/web"
    assert_equal "$(df_of "$ROOT_B")" '1024 4'
    assert_refuses 'on a host that may write above it' coord quota "$ROOT_B" 2M
    coord quota "$ROOT_B/own" 2M
    assert_equal "$(df_of "$ROOT_B/own")" '1024 4'
}
