#!/usr/bin/env bats
# -o keep: subtrees that stay readable through an outage, and after a boot during one.
# bats file_tags=root

load ../helpers
load ../server/keys

# m1 writes and m2 keeps. $TOP is the test's directory, as a path of the tree.
setup_file() {
    cluster_up --keys --servers 1 --mounts 2
}

setup() {
    common_setup
    TOP=${A#"$ROOT_A"}
    mkdir -p "$A"/{config/app,other}
    put "$A/config/app/conf" port=80
    put "$A/other/f" not-kept
}

teardown() {
    nft 'add table ip outage; delete table ip outage'
    [[ ! -d disk ]] || umount --quiet --lazy disk || :
    [[ ! -d point ]] || umount --quiet --no-canonicalize --lazy "$PWD/point" || :
    [[ ! -d second ]] || CLUSTER_DIR=$PWD/second cluster down
    common_teardown
}

# keep PATHS [OPTIONS] mounts m2 again, and waits for its first copy.
keep() {
    OPTIONS=keep=$1,state=${STATE:-$PWD/state},session_timeout=1${2:+,$2}
    remount m2 "$OPTIONS"
    eventually has_copy
}

has_copy() {
    [[ $(status_of "$ROOT_B" copy_age) == [0-9]* ]]
}

has_saved() {
    grep -qsF "$1" "${STATE:-state}"/*.db
}

nothing_holds() {
    ! grep -rqF "$1" state
}

# boot [SERVERS [OPTIONS]] mounts at m2's place, and so with m2's copy.
boot() {
    timeout 20 coordfs "${1:-$SERVERS}" "$ROOT_B" -o "$MOUNT_KEYS,$OPTIONS${2:+,$2}" 2>boot.log 3>&- 4>&-
}

reboot_without_servers() {
    settle
    cluster stop m2
    cluster kill s1
    cluster start m2 -o "$OPTIONS${1:+,$1}"
}

is_down() {
    [[ $(ls "$1" 2>&1) == *'Host is down' ]]
}

describe() {
    (cd "$1" && find . -printf '%p %y %m %U %G %s %T@ %i %l\n' -type f -exec cksum {} + | sort)
}

large() {
    head --bytes "${2:-700000}" /dev/urandom >"$1"
}

@test "a boot without servers has the subtrees whole, with modes, large values and symlinks" {
    mkdir -p "$A"/deep/{er/kept,beside} "$A/config"/{empty,many}
    large "$A/config/before" 1048576
    (cd "$A/config/many" && seq 300 | sed "s|.*|create $PWD/& &|" | coord txn >/dev/null)
    keep "$TOP/config:$TOP/deep/er/kept"
    large "$A/config/after"
    large "$A/config/app/@data" 5000
    put "$A/config/grown" small
    head --bytes 3000 /dev/urandom >>"$A/config/grown"
    install --mode 640 --owner 7 --group 65534 "$A/other/f" "$A/deep/er/kept/group"
    install --mode 600 "$A/other/f" "$A/config/private"
    ln -s app/conf "$A/config/link"
    touch "$A/config/nothing" "$A/config/"$'odd \n\377name'
    describe "$A/config" >expected
    describe "$A/deep/er/kept" >>expected

    reboot_without_servers
    diff expected <(describe "$B/config" && describe "$B/deep/er/kept")
    assert_holds "$B/config/link" port=80
    assert_equal "$(as_nobody cat "$B/deep/er/kept/group")" not-kept
    assert_fails_with 'Permission denied' as_nobody cat "$B/config/private"
    is_absent "$B/config/missing"
}

@test "other paths give EHOSTDOWN and never ENOENT, also with stale_reads, and so do writes" {
    ln -s ../other/f "$A/config/outward"
    keep "$TOP/config"
    assert_holds "$B/other/f" not-kept
    reboot_without_servers stale_reads
    for path in "$B"/{other,other/f,missing,config/{outward,@at/now/app,@at/1s/app}} "$ROOT_B/missing"; do
        assert_fails_with 'Host is down' cat "$path"
    done
    is_down "$B"
    is_down "$ROOT_B"
    assert_fails_with 'Host is down' put "$B/config/app/conf" x
    assert_fails_with 'Host is down' mkdir "$B/config/d"
    assert_fails_with 'Host is down' flock "$B/config/app/conf" true
    assert_holds "$B/config/app/conf" port=80
    nothing_holds not-kept
}

@test "a running mount serves what it keeps through an outage, though nobody had read it" {
    keep "$TOP/config"
    large big
    mkdir "$A/other/d"
    cp big "$A/other/d"
    put "$A/other/d/last" arrived
    mv "$A/other/d" "$A/config"
    eventually has_saved arrived
    cluster kill s1
    eventually is_down "$B/other"
    cmp big "$B/config/d/big"
    assert_lists "$B/config" app d
}

@test "a mount that is cut off between a change and its content goes back to its copy" {
    put "$A/config/going" there
    issue reader --ro "$TOP"
    keep "$TOP/config" "session_timeout=2,keys=$PWD/reader"
    background sh -c 'exec sleep 600 <"$0"' "$B/config/going"
    eventually test "/proc/$!/fd/0" -ef "$B/config/going"
    large big
    cluster kill -STOP m2
    printf '%s\n' "set $A/config/app/conf port=443" "create $A/config/big < big" \
        "mv $A/other $A/config/new" "rm $A/config/going" | coord txn
    sync "$A"
    cluster kill s1
    cluster kill -CONT m2
    eventually is_down "$B"
    eventually lists "$B/config" app going
    assert_holds "$B/config/app/conf" port=80
    assert_holds "$B/config/going" there
    cluster start s1
    eventually lists "$B/config" app big new
    reboot_without_servers
    assert_lists "$B/config" app big new
    assert_holds "$B/config/app/conf" port=443
    assert_holds "$B/config/new/f" not-kept
    cmp big "$B/config/big"
}

# Each transaction moves every file on, and replaces a directory with a large value in it.
write_generations() {
    local n pad
    pad=$(printf '%0400d' 0)
    for ((n = $1 + 1; ; n++)); do
        printf '%s\n' "set $A/config/a $n" "set $A/config/app/b '$n $pad'" "set $A/deep/c $n" \
            "rm $A/config/d$((n - 1))/e" "rm $A/config/d$((n - 1))" \
            "mkdir $A/config/d$n" "create $A/config/d$n/e '$n $pad'" | coord txn >/dev/null || return
    done
}

generations_in() {
    cut --delimiter ' ' --fields 1 "$1"/{config/{a,app/b,d*/e},deep/c} | sort --unique
}

has_saved_after() {
    (($(grep -aoE '[0-9]+ 0{400}' state/*.db | cut -d ' ' -f 1 | sort -n | tail -n 1) > $1))
}

@test "after kill -9 under a stream of transactions the copy is of one moment" {
    mkdir "$A/config/d0" "$A/deep"
    for name in config/{a,app/b,d0/e} deep/c; do put "$A/$name" 0; done
    keep "$TOP/config:$TOP/deep"
    background write_generations 0
    seen=0
    for _ in 1 2; do
        eventually has_saved_after $((seen + 5)) 2>/dev/null
        cluster kill m2
        cluster kill s1
        cluster stop m2
        cluster start m2 -o "$OPTIONS"
        run generations_in "$B"
        assert_output --regexp '^[0-9]+$'
        ((output >= seen))
        seen=$output
        cluster start s1
    done
    ((seen > 0))
}

@test "a kept path may be missing, and be made, renamed away or replaced later" {
    mkdir -p "$A"/{leaves,replaced,next/sub}
    put "$A/leaves/f" has-left
    put "$A/replaced/f" the-old
    large "$A/next/sub/f"
    keep "$TOP/never/there:$TOP/made/later:$TOP/leaves:$TOP/replaced:$TOP/other/f"
    has_saved has-left
    mkdir -p "$A/made/later"
    put "$A/made/later/f" new
    mv "$A/leaves" "$A/left"
    mv "$A/replaced" "$A/old"
    mv "$A/next" "$A/replaced"
    put "$A/other/new" single
    mv "$A/other/new" "$A/other/f"
    cksum <"$A/replaced/sub/f" >expected

    reboot_without_servers
    assert_holds "$B/made/later/f" new
    assert_holds "$B/other/f" single
    assert_lists "$B/replaced" sub
    cksum <"$B/replaced/sub/f" | diff expected -
    is_absent "$B/never/there"
    is_absent "$B/leaves"
    is_down "$B/left"
    nothing_holds has-left
    nothing_holds the-old
}

@test "symlinks on a kept path are followed, also after a switch" {
    mkdir -p "$A"/releases/{1,2}
    put "$A/releases/1/f" one
    put "$A/releases/2/f" two
    ln -s releases/1 "$A/current"
    ln -s "$B/other/../config" "$A/absolute"
    ln -s loop "$A/loop"
    keep "$TOP/current:$TOP/absolute/app:$TOP/loop"
    ln -sfn releases/2 "$A/current"
    reboot_without_servers
    assert_holds "$B/current/f" two
    assert_holds "$B/absolute/app/conf" port=80
    is_down "$B/releases/1"
}

@test "it catches up with ordinary events, and none for what is unchanged" {
    for name in same written removed renamed; do put "$A/config/$name" old; done
    large "$A/config/large"
    keep "$TOP/config"
    cluster stop m2
    put "$A/config/written" new
    rm "$A/config/removed"
    mv "$A/config/renamed" "$A/config/moved"
    mkdir "$A/config/made"
    cluster kill s1
    cluster start m2 -o "$OPTIONS"
    assert_holds "$B/config/written" old
    record_changes "$B/config"
    cluster start s1
    eventually grep -q made events
    eventually mkdir "$A/config/marker"
    eventually grep -q marker events
    assert_equal "$(grep -v marker events | sort)" "$(printf '%s\n' 'CLOSE_WRITE,CLOSE written' \
        'CREATE,ISDIR made' 'DELETE removed' 'MOVED_FROM renamed' 'MOVED_TO moved')"
    assert_holds "$B/config/written" new
    assert_holds "$B/other/f" not-kept
    put "$B/config/written" mine
}

@test "an upgrade keeps serving the copy during an outage, and keeps saving after it" {
    large "$A/config/large"
    cp "$A/config/large" .
    keep "$TOP/config"
    reboot_without_servers stale_reads
    cluster upgrade m2
    cmp large "$B/config/large"
    is_down "$B/other"
    has_copy
    cluster start s1
    eventually has "$B/other/f" not-kept
    cluster upgrade m2
    put "$B/config/app/conf" port=443
    mv "$B/config/large" "$B/other"
    reboot_without_servers
    assert_holds "$B/config/app/conf" port=443
    assert_lists "$B/config" app
}

@test "a damaged copy is never served, and is made anew" {
    keep "$TOP/config"
    cluster stop m2
    cluster kill s1
    file=$(echo state/*.db)
    cp "$file" sound
    for damage in "sed -i s/port=80/port=81/ $file" "truncate --size 5000 $file" \
        "dd if=/dev/zero of=$file bs=64 count=1 conv=notrunc status=none" \
        "sqlite3 $file 'DELETE FROM nodes WHERE id = (SELECT max(id) FROM nodes)'" \
        "sqlite3 $file 'UPDATE head SET moment_ns = moment_ns + 1'"; do
        cluster stop m2
        cp sound "$file"
        eval "$damage"
        : >"$CLUSTER_DIR/m2.log"
        cluster start m2 -o "$OPTIONS"
        is_down "$B/config/app/conf"
        assert_equal "$(as_nobody grep copy_age "$ROOT_B/@status")" copy_age=none
        grep -q 'not serving the kept copy' "$CLUSTER_DIR/m2.log"
    done
    cluster start s1
    eventually has_copy
    reboot_without_servers
    assert_holds "$B/config/app/conf" port=80
}

@test "a copy is not served for other servers, another key or another root" {
    issue someone --ro "$TOP/other"
    keep "$TOP/config"
    cluster stop m2
    cluster kill s1
    for other in '127.0.0.1:7999 rw' "$SERVERS keys=$PWD/someone" "$SERVERS root=$TOP"; do
        # shellcheck disable=SC2086 # Two words.
        boot $other
        grep -q 'another cluster, key or root' boot.log
        is_down "$B/config/app/conf"
        umount "$ROOT_B"
    done
    boot "127.0.0.1:7999,$SERVERS"
    assert_holds "$B/config/app/conf" port=80
    umount "$ROOT_B"
}

# A cluster of one, whose mount keeps /config. Equal histories give equal ids and zxids.
second_cluster() {
    OPTIONS=keep=/config,state=$PWD/state S=$PWD/second/m1
    second up --servers 1 --mounts 1 --port 7300
}

second() {
    CLUSTER_DIR=$PWD/second cluster "$@"
}

@test "a new cluster at the same address replaces the copy, though ids and zxids are equal" {
    for generation in 1 2; do
        second_cluster
        mkdir "$S/config"
        printf "$generation%.0s" {1..500} | tee "$S/config/small" >/dev/null
        attribute "$S/config/small" mzxid >"mzxid$generation"
        second stop m1
        ((generation == 2)) && break
        second start m1 -o "$OPTIONS"
        second down
        rm -r second/s1
    done
    cmp mzxid1 mzxid2
    second stop s1
    second start m1 -o "$OPTIONS"
    grep -q 111 "$S/config/small"
    second start s1
    eventually grep -q 222 "$S/config/small"
    eventually nothing_holds 1111111111
}

@test "a restored cluster takes the copy back to its backup" {
    second_cluster
    remount_second() { second stop m1 && second start m1 -o "$OPTIONS"; }
    mkdir "$S/config"
    put "$S/config/log" first
    put "$S/config/f" backed-up
    coordd backup "$(second address s1)" backup.db --insecure
    echo lost >>"$S/config/log"
    put "$S/config/f" later
    put "$S/config/new" later
    remount_second
    second down
    rm -r second/s1
    coordd restore backup.db --data second/s1
    second_cluster
    echo rewritten >>"$S/config/log"
    remount_second
    for source in servers copy; do
        [[ $source == servers ]] || { second stop m1 && second stop s1 && second start m1 -o "$OPTIONS"; }
        assert_lists "$S/config" f log
        assert_holds "$S/config/f" backed-up
        assert_holds "$S/config/log" $'first\nrewritten'
    done
}

is_older_than() {
    (($(status_of "$ROOT_B" copy_age) > $1))
}

is_fresh() {
    status_is "$ROOT_B" copy_age 0
}

@test "@status gives the copy's age, which counts from the last contact and not the last change" {
    run -1 status_of "$ROOT_B" copy_age
    keep "$TOP/config"
    eventually is_fresh
    cluster kill s1
    eventually is_older_than 1
    cluster start s1
    eventually is_fresh
    in_touch=$SECONDS
    reboot_without_servers
    (($(status_of "$ROOT_B" copy_age) <= SECONDS - in_touch + 1))
    eventually is_older_than 0
}

@test "a narrower grant and a revocation take away what was kept" {
    issue narrowed --ro "$TOP"
    keep "$TOP" "keys=$PWD/narrowed"
    has_saved not-kept
    key grant narrowed --ro "$TOP/config"
    eventually nothing_holds not-kept
    eventually has_saved port=80
    key revoke narrowed
    eventually nothing_holds port=80
    eventually status_is "$ROOT_B" copy_age none
    assert_fails_with 'Key has been revoked' cat "$B/config/app/conf"
}

@test "a host that hears of a narrower grant as an outage begins has no copy left" {
    issue overtaken --ro "$TOP"
    keep "$TOP" "keys=$PWD/overtaken"
    # Open connections go on, and only group 7 can make a new one.
    nft 'table ip outage { chain c { type filter hook output priority 0; tcp flags == syn skgid != 7 reject with tcp reset; }; }'
    setpriv --regid 7 --clear-groups coordd key grant "$SERVERS" overtaken --ro "$TOP/config" \
        --keys "$CLUSTER_DIR/keys/server"
    eventually nothing_holds not-kept
    is_down "$B/other/f"
    cluster upgrade m2
    is_down "$B/other/f"
    nft delete table ip outage
    eventually has_saved port=80
    nothing_holds not-kept
}

@test "a host that was revoked while it was off loses its copy at its next start" {
    issue stolen --ro "$TOP"
    keep "$TOP" "keys=$PWD/stolen"
    cluster stop m2
    key revoke stolen
    boot || :
    eventually nothing_holds port=80
    umount --quiet "$ROOT_B" || :
}

@test "paths start at the mount's root, and only those that were kept last time are served" {
    keep /config:/dropped "root=$TOP"
    reboot_without_servers keep=/other:/config
    assert_holds "$ROOT_B/config/app/conf" port=80
    is_down "$ROOT_B/other"
    is_down "$ROOT_B/dropped"
    cluster start s1
    eventually has_saved not-kept
    reboot_without_servers keep=/other
    assert_holds "$ROOT_B/other/f" not-kept
    is_down "$ROOT_B/config"
}

@test "an ordinary user's copy is in that user's state directory, and has only what they may read" {
    issue laptop --ro "$TOP" --uid "$(id -u nobody)"
    chown --recursive nobody laptop
    install --directory --owner nobody point home
    install --mode 600 <(echo only-for-root) "$A/config/private"
    mount_as_nobody() {
        as_nobody env --unset XDG_STATE_HOME HOME="$PWD/home" \
            coordfs "$SERVERS" point -o "keys=laptop,root=$TOP,keep=/config" 3>&- 4>&-
    }
    STATE=home/.local/state/coordfs-state
    mount_as_nobody
    eventually has_saved port=80
    run ! has_saved only-for-root
    assert_equal "$(stat --format %U:%a "$STATE" "$STATE"/*.db | xargs)" 'nobody:700 nobody:600'
    as_nobody fusermount3 -u point
    cluster kill s1
    mount_as_nobody
    assert_equal "$(as_nobody cat point/config/app/conf)" port=80
    assert_fails_with 'Permission denied' as_nobody cat point/config/private
    assert_fails_with 'Host is down' as_nobody cat point/other/f
}

bytes_written() {
    sed -n 's/^wchar: //p' "/proc/$(cluster pid m2)/io"
}

@test "a change writes little of a large copy, and a change elsewhere writes nothing" {
    for name in 1 2 3 4 5 6; do large "$A/config/$name"; done
    keep "$TOP/config"
    before=$(bytes_written)
    put "$A/config/app/conf" port=443
    eventually has_saved port=443
    (($(bytes_written) - before < 200000))

    eventually test ! -e state/*-journal
    saved=$(cksum state/*.db)
    mkdir "$A/beside" "$ROOT_A/beside"
    put "$A/other/f" changed
    put "$A/@ephemeral/clock" ticking
    sync "$B"
    expire_session "$ROOT_A"
    assert_equal "$(cksum state/*.db)" "$saved"
}

@test "a full disk leaves the old copy whole, and saving goes on once there is room" {
    mkdir disk
    mount -t tmpfs -o size=2m,mode=700 tmpfs disk
    STATE=$PWD/disk
    keep "$TOP/config"
    run ! dd if=/dev/zero of=disk/filler
    put "$A/config/app/conf" port=443
    eventually grep -q 'cannot save the kept copy' "$CLUSTER_DIR/m2.log"
    assert_holds "$B/config/app/conf" port=443
    has_saved port=80
    rm disk/filler
    eventually has_saved port=443
    cluster stop m2
    mount -o remount,ro disk
    cluster kill s1
    cluster start m2 -o "$OPTIONS"
    assert_holds "$B/config/app/conf" port=443
}

@test "a mount that has saved nothing since it started can still go back to its copy" {
    keep "$TOP/config" session_timeout=2
    file=$(echo state/*.db)
    mkdir "${file%.db}.new"
    cluster upgrade m2
    eventually grep -q 'new: Is a directory' "$CLUSTER_DIR/m2.log"
    large big
    cluster kill -STOP m2
    coord create "$A/config/big" - <big
    sync "$A"
    cluster kill s1
    cluster kill -CONT m2
    eventually is_down "$B"
    eventually lists "$B/config" app
}

@test "a mount that resumes after a crash, and is cut off while it catches up, goes back to its copy" {
    large big
    cp big "$A/config"
    issue resumer --ro "$TOP"
    keep "$TOP/config" "session_timeout=10,keys=$PWD/resumer"
    cluster kill m2
    # The session opens, and the large value never arrives.
    nft "table ip outage { chain c { type filter hook output priority 0; tcp sport ${SERVERS##*:} quota over 100 kbytes reject with tcp reset; }; }"
    cluster start m2 -o "$OPTIONS"
    eventually cmp big "$B/config/big"
    assert_holds "$B/config/app/conf" port=80
}

@test "the copy is private, and bad options are refused" {
    keep "$TOP/config"
    assert_equal "$(stat --format %a state state/* | xargs)" '700 600 600'
    mkdir point
    mkdir --mode 777 open
    try() { coordfs "$SERVERS" point -o "$MOUNT_KEYS,$1"; }
    assert_refuses 'other users can write there' try keep=/a,state=open
    assert_refuses "keep takes paths from the mount's root" try keep=/a:b
    assert_refuses "keep takes paths from the mount's root" try keep=/a/@status
    assert_refuses 'outside the mount' try keep=/a,state=point/state
    ln -s point link
    assert_refuses 'outside the mount' try keep=/a,state=link/state
    assert_refuses 'rule each other out' try keep=/a,fresh_reads
}
