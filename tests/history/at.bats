#!/usr/bin/env bats
# DIR/@at, coord log and coord export.

load history
load ../server/keys
load ../zookeeper/zookeeper

setup_file() {
    cluster_up --zk --keys --serve-flags --zk-insecure
}

@test "a moment is named by a zxid, a time or an age, and shows the tree as it was" {
    mkdir "$A/d" "$A/d/sub"
    put "$A/d/f" one
    put "$A/d/sub/@data" own
    ln -s ../f "$A/d/sub/link"
    claim "$A/d/@ephemeral/alive" yes
    cp -a "$A/d" copy
    rm copy/alive
    zxid=$(now) time=$(date -Ins)
    put "$A/d/f" two
    chmod 700 "$A/d/sub"
    rm -r "$A/d"
    mkdir "$A/d"
    settle
    for when in "$zxid" "$time"; do assert_same_tree "$B/d/@at/$when" copy; done
    assert_holds "$C/@at/$zxid/d/sub/link" one
    assert_equal "$(stat -c %y "$C/@at/$zxid/d/f")" "$(stat -c %y copy/f)"
    assert_equal "$(attribute "$C/@at/$zxid/d/f" version)" 0
    assert_lists "$B/d/@at/0.001s"
    assert_lists "$B/d"
}

@test "diff sees a change of the same size, and cd stays at its moment" {
    put "$A/f" one
    cd -P "$A/@at/now"
    put "$B/f" two
    settle
    assert_holds f one
    run -1 diff -r "$(pwd -P)" "$A"
    assert_line '> two'
    cd /
}

write_for_ever() {
    while :; do echo >>"$1"; done
}

@test "cp copies through now or an age while others write, and inode numbers tell values apart" {
    mkdir "$A/d" "$A/d/sub"
    make-files "$A/d/sub" 1 50
    put "$A/d/f" one
    first=$A/d/@at/$(now)
    put "$A/d/f" two
    put "$A/d/@data" own
    background write_for_ever "$B/counter"
    eventually test -s "$A/counter"
    for when in now 0s; do
        cp -a "$A/d/@at/$when/" $when
        assert_same_tree $when "$A/d"
    done
    second=$A/d/@at/$(now)
    assert [ "$first/sub/1" -ef "$second/sub/1" ]
    run -1 diff -r "$first" "$second"
    assert_line '> two'
    python3 -c 'import os, sys; assert all(e.inode() == e.stat().st_ino for e in os.scandir(sys.argv[1]))' "$second"
}

@test "a moment that is not kept, has not come or makes no sense is an error" {
    before=$(now)
    mkdir "$A/new"
    assert_fails_with 'No data available' ls "$A/@at/10d/"
    assert_fails_with 'No data available' ls "$A/@at/1/"
    assert_fails_with 'out of range' ls "$A/@at/$((before + 1000))/"
    assert_fails_with 'out of range' ls "$A/@at/2100-01-01/"
    assert_fails_with 'Invalid argument' ls "$A/@at/yesterday/"
    assert_fails_with 'No such file' ls "$A/new/@at/$before/"
    assert_refuses 'history is not kept' coord export --at 10d "$A" out
    run -2 coord revert "$A" --to yesterday
    assert [ ! -e out ]
}

@test "the past cannot be changed" {
    put "$A/f" one
    past=$A/@at/$(now)
    for change in "tee $past/f" "touch $past/g" "rm $past/f" "mkdir $past/d" "chmod 0 $past/f" \
        "mv $A/f $past/g" "mv $past/f $A/g" "mkdir $A/@at/now/x" "flock $past/f true"; do
        # shellcheck disable=SC2086 # A command and its words.
        assert_fails_with 'Read-only file system' $change </dev/null
    done
    flock --shared "$past/f" true
    assert_holds "$A/f" one
}

@test "coord refuses a path into the past, and neither shadows @at nor feigns a purge" {
    mkdir conf
    put "$A/f" one
    past=$A/@at/$(now)
    for command in "purge $past/f" "purge $past/missing" "log $past/f" "export $past out" \
        "revert $past/f --to 1s" "publish conf $A/@at" "publish conf $A/@at/now/d"; do
        # shellcheck disable=SC2086 # A verb and its words.
        assert_refuses 'give the path without @at' coord $command
    done
    assert_refuses 'give the path without @at' env -C "$past" coord log f
    assert_lists "$A" f
    coord publish "$past" "$A/copy"
    assert_holds "$A/copy/f" one
}

@test "purge warns of a wrong name and of a symlink, which a final slash follows" {
    mkdir "$A/d"
    ln -s d "$A/link"
    put "$A/d/secret" hunter2
    past=$A/@at/$(now)
    rm "$A/d/secret"
    run -0 coord purge "$A/d/secert"
    assert_output --partial 'check the name'
    run -0 coord purge "$A/link"
    assert_output --partial 'this is a symlink'
    assert_holds "$past/d/secret" hunter2
    assert_equal "$(changes -r "$A/link/" | cut -d' ' -f 1)" removed:secret
    for path in link/ d/secret; do
        run -0 coord purge "$A/$path"
        assert_output ''
        assert_fails_with 'No data available' cat "$past/d/secret"
    done
}

@test "a stored node that is called @at stays reachable" {
    mkdir "$A/d"
    coord create "$A/d/@at" stored
    settle
    assert_holds "$B/d/@at" stored
    assert_holds "$B/@at/now/d/@at" stored
    rm "$B/d/@at"
    assert_lists "$B/d/@at/now"
}

@test "the past is for those who could read it then" {
    mkdir -m 700 "$A/d"
    mkdir "$A/d/sub"
    put "$A/d/sub/f" behind-a-private-directory
    (umask 077 && put "$A/g" private)
    private=$(now)
    put "$A/d/sub/f" public
    put "$A/g" public
    chmod a+rX "$A/d" "$A/g"
    cat "$A/d/sub/@at/$private/f" "$A/@at/$private/g" # So that the kernel has them.
    assert_fails_with 'Permission denied' as_nobody cat "$A/d/sub/@at/$private/f"
    assert_fails_with 'Permission denied' as_nobody cat "$A/@at/$private/g"
    as_nobody cat "$A/d/sub/@at/now/f" "$A/@at/now/g"
    install -m 755 "$COORD_BIN/coord" .
    run -0 as_nobody ./coord log -rp "$A"
    assert_output --partial 'may not be read'
    refute_output --partial private
}

@test "and whose key may read the path now, which the log names" {
    mkdir "$A/web" "$A/db"
    put "$A/db/password" secret
    issue web17 --rw "${A#"$ROOT_A"}/web"
    mount_as m2 web17
    put "$B/web/f" one
    assert_lists "$B/@at/now" web
    assert_holds "$B/@at/now/web/f" one
    assert_fails_with 'No such file' cat "$B/@at/now/db/password"
    assert_refuses 'No such file' coord purge "$B/db"
    assert_equal "$(changes -r "$B")" 'created:f created:web'
    assert_regex "$(coord log "$A/web/f")" " created +$A/web/f host=$(hostname) key=web17 uid=0$"
}

@test "log tells who changed what, with differences, also of what is gone" {
    chmod 777 "$A"
    as_nobody sh -c "printf 'a\nb\n' >$A/f"
    sed -i s/b/c/ "$B/f"
    echo d >>"$C/f"
    settle
    chmod 600 "$A/f"
    mv "$A/f" "$A/g"
    rm "$A/g"
    assert_equal "$(changes "$B/f")" 'moved-out:f attributes:f appended:f written:f created:f'
    assert_equal "$(changes -r "$B" | cut -d' ' -f 1-3)" 'removed:g moved-out:f moved-in:g'
    run -0 coord log -p "$B/f"
    assert_output --partial $' a\n-b\n+c\n'
    assert_output --partial 'mode=0644->0600'
    assert_equal "$(coord log -p --json "$B/f" | tail -1 | jq -c '[.uid, .before, .after.data]')" \
        '[65534,null,"a\nb\n"]'
    as_nobody sh -c "cd $A && mkdir d && echo 1 >d/f && echo 2 >d/f && echo 3 >>d/f && rm -r d"
    assert_equal "$(coord log -r --json "$B/d" | jq .uid | uniq -c | xargs)" '6 65534'
    assert_refuses 'No such file' coord log "$B/never"
}

@test "what ZooKeeper's clients write has a past too" {
    zk 'create("/app", b"one")' 'put("/app", b"two")' 'create("/app/child", b"x")'
    zxid=$(now)
    zk 'delete("/app/child")' 'delete("/app")'
    assert_holds "$ROOT_B/zk/@at/$zxid/app/@data" two
    assert_equal "$(coord log -p --json "$ROOT_B/zk/app" | tail -1 | jq -c '[.uid, .host, .after.data]')" \
        '[null,"127.0.0.1","one"]'
    coord revert "$ROOT_A/zk/app" --to "$zxid"
    eventually zk_says 'get("/app")' "b'two'"
}

@test "export copies one moment, and overwrites nothing" {
    mkdir -m 750 "$A/d"
    make-files "$A/d" 1 300
    ln -s 1 "$A/d/link"
    put "$A/d/@data" own
    cp -a "$A" copy
    zxid=$(now)
    coord rm -r "$A/d"
    coord export --at "$zxid" "$B" out
    assert_same_tree out copy
    assert_same_tree "$B/@at/$zxid" copy
    assert_refuses 'out: Directory not empty' coord export "$B" out
    assert_same_tree out copy
    coord export --at "$zxid" "$B/d/7" one
    assert_lists one 7
}
