#!/usr/bin/env bats
# Files, directories and symlinks: what one mount does, the others show.

load ../helpers

setup_file() {
    cluster_up
}

@test "a file written on one mount is read on the others" {
    echo hello >"$A/f"
    eventually has "$B/f" hello
    eventually has "$C/f" hello
}

@test "values are bytes, from none to 1 MiB" {
    for size in 0 1 256 257 4096 131073 1048576; do
        head -c $size /dev/urandom >value
        cp value "$A/f"
        sync "$B"
        cmp value "$B/f"
        assert_equal "$(stat -c %s "$B/f")" $size
    done
}

@test "a write past 1 MiB gives EFBIG, and the old value and the session stay" {
    echo old >"$A/f"
    session=$(status_of "$A" session)
    assert_fails_with 'File too large' sh -c 'head -c 2M /dev/zero >"$0"' "$A/f"
    assert_fails_with 'File too large' truncate -s 1048577 "$A/f"
    settle
    assert_holds "$A/f" old
    assert_holds "$B/f" old
    status_is "$A" session "$session"
}

@test "an append past 1 MiB gives EFBIG" {
    head -c 1M /dev/zero >"$A/f"
    assert_fails_with 'write: EFBIG' calls open "$A/f" wronly,append write x
    assert_equal "$(stat -c %s "$A/f")" 1048576
}

@test "any name of up to 255 bytes works" {
    long=$(printf 'n%.0s' {1..255})
    for name in "$long" ' a b ' $'new\nline' $'\xff\x01' 'é' '@other' "'; DROP TABLE x;--" '%s%n' '...'; do
        echo "$name" >"$A/$name"
        sync "$B"
        assert_holds "$B/$name" "$name"
        rm "$B/$name"
    done
    assert_lists "$B"
    assert_fails_with 'File name too long' touch "$A/${long}n"
}

@test "reserved names cannot be taken" {
    echo x >"$A/f"
    mkdir "$A/d"
    for name in @status @ephemeral @held @sequential; do
        run ! mkdir "$A/$name"
        run ! calls rename "$A/f" "$A/$name" replace
        run ! calls rename "$A/d" "$A/$name" replace
    done
    run ! mkdir "$A/@data"
    run ! ln -s f "$A/@data"
    run ! put "$A/@status" x
    settle
    assert_lists "$B" d f
}

@test "hard links and devices give EPERM" {
    echo x >"$A/f"
    assert_fails_with 'Operation not permitted' ln "$A/f" "$A/g"
    assert_fails_with 'Operation not permitted' mknod "$A/null" c 1 3
    assert_fails_with 'Operation not permitted' mkfifo "$A/fifo"
}

@test "symlinks are stored as given, and followed" {
    mkdir "$A/v1"
    echo one >"$A/v1/conf"
    ln -s v1 "$A/current"
    ln -s '/no//where/../' "$A/dangling"
    settle
    assert_holds "$B/current/conf" one
    assert_equal "$(readlink "$B/dangling")" '/no//where/../'
}

@test "inode numbers are equal on all hosts, and survive writes, renames and remounts" {
    echo one >"$A/f"
    inode=$(stat -c %i "$A/f")
    settle
    echo two >"$B/f"
    mv "$B/f" "$B/g"
    remount m3 rw
    settle
    assert_equal "$(stat -c %i "$A/g" "$B/g" "$C/g" | uniq)" "$inode"
}

# bats test_tags=root
@test "owner, mode and times reach the other mounts" {
    echo x >"$A/f"
    chown 12:34 "$A/f"
    chmod 4751 "$A/f"
    touch -a -d @1000.123456789 "$A/f"
    touch -m -d @2000.5 "$A/f"
    settle
    assert_equal "$(stat -c '%u:%g %a %.9X %.9Y' "$B/f")" '12:34 4751 1000.123456789 2000.500000000'
    echo y >"$A/f"
    settle
    (($(stat -c %Y "$B/f") > EPOCHSECONDS - 60))
}

@test "a directory is renamed with all below it" {
    mkdir -p "$A/old/sub"
    echo x >"$A/old/sub/f"
    settle
    assert_holds "$B/old/sub/f" x
    mv "$A/old" "$A/new"
    settle
    assert_holds "$B/new/sub/f" x
    is_absent "$B/old/sub/f"
    assert_lists "$B" new
}

@test "rename replaces, unless it is told not to" {
    echo one >"$A/f"
    echo two >"$B/g"
    settle
    assert_fails_with EEXIST calls rename "$A/f" "$A/g" noreplace
    calls rename "$A/f" "$A/g" replace
    settle
    assert_lists "$B" g
    assert_holds "$B/g" one
}

@test "a directory with a child made elsewhere cannot be removed" {
    mkdir "$A/d"
    settle
    touch "$B/d/f"
    assert_fails_with 'Directory not empty' rmdir "$A/d"
}

@test "truncation and in-place edits change only what they touch" {
    printf abcdef >"$A/f"
    printf XY | dd of="$A/f" bs=1 seek=2 conv=notrunc status=none
    truncate -s 5 "$A/f"
    truncate -s 7 "$A/f"
    settle
    printf 'abXYe\0\0' | cmp - "$B/f"
}

@test "a directory's own data is @data, listed only while it is not empty" {
    mkdir "$A/d"
    assert_lists "$A/d"
    echo value >"$A/d/@data"
    settle
    assert_lists "$B/d" @data
    assert_holds "$B/d/@data" value
    rm "$B/d/@data"
    settle
    assert_lists "$A/d"
    echo again >"$A/d/@data"
    : >"$A/d/@data"
    settle
    assert_lists "$B/d"
}

@test "cp -a and rm -r handle @data" {
    mkdir "$A/d"
    echo value >"$A/d/@data"
    cp -a "$A/d" "$A/e"
    rm -r "$A/d"
    settle
    assert_lists "$B" e
    assert_holds "$B/e/@data" value
}

@test "attributes give versions and zxids" {
    echo one >"$A/f"
    settle
    version=$(attribute "$B/f" version) czxid=$(attribute "$B/f" czxid) cversion=$(attribute "$B" cversion)
    assert_equal "$(attribute "$B/f" mzxid)" "$czxid"
    echo two >"$A/f"
    touch "$A/g"
    settle
    assert_equal "$(attribute "$B/f" version)" $((version + 1))
    assert_equal "$(attribute "$B" cversion)" $((cversion + 1))
    assert_equal "$(attribute "$B/f" czxid)" "$czxid"
    (($(attribute "$B/f" mzxid) > czxid))
}

@test "attributes are not listed, so cp -a copies none" {
    echo x >"$A/f"
    assert_equal "$(getfattr --absolute-names --dump --match=- "$A/f")" ''
    cp -a "$A/f" copy
    assert_equal "$(getfattr --dump copy)" ''
    assert_fails_with 'No such attribute' attribute "$A/f" nonsense
    run ! setfattr --name user.coord.version --value 7 "$A/f"
}

@test "@status is unlisted, and has every key" {
    run ls -A "$ROOT_A"
    refute_output --partial @
    run cat "$ROOT_A/@status"
    assert_line state=connected
    assert_line unsent=0
    assert_line --regexp '^session=.+'
    assert_line --regexp '^server=.+'
    assert_line --regexp '^zxid=.+'
}

@test "statfs reports space and the name limit" {
    read -r name_bytes blocks available < <(stat -f -c '%l %b %a' "$A")
    ((name_bytes == 255 && available > 0 && available <= blocks))
}

@test "an open file that was removed elsewhere can still be read and examined" {
    echo kept >"$A/f"
    settle
    start_calls open "$B/f" rdonly pause size read 4
    rm "$A/f"
    settle
    finish_calls $!
    assert_holds said $'5\nkept'
}
