#!/usr/bin/env bats
# The history on the servers: crashes, refills, backups, limits and purges.

load history

# Makes one change in a directory, by $RANDOM. It may well fail, since other hosts do the same.
change_at_random() {
    local names=(a b c d d/a d/b e e/d e/d/a)
    local one=$1/${names[RANDOM % 9]} other=$1/${names[RANDOM % 9]}
    case $((RANDOM % 12)) in
    0 | 1 | 2) echo "$RANDOM" >"$one" ;;
    3) echo "$RANDOM" >>"$one" ;;
    4) printf "%$((RANDOM % 9000))d" "$RANDOM" >"$one" ;;
    5 | 6) mkdir "$one" ;;
    7) mv -T "$one" "$other" ;;
    8) ln -s "missing/$RANDOM" "$one" ;;
    9) chmod "7$((RANDOM % 8))$((RANDOM % 8))" "$one" ;;
    10) chown -h "$((RANDOM % 3)):$((RANDOM % 3))" "$one" ;;
    11) rm -r "$one" ;;
    esac
}

# change_often DIR SEED
change_often() {
    local left
    RANDOM=$2
    for ((left = RANDOM % 12; left >= 0; left--)); do change_at_random "$1" 2>/dev/null || :; done
}

has_server() {
    [[ $(server_of "$1") == "$2" ]]
}

# Has m1 use that server.
use_server() {
    cluster stop m1
    coordfs "$(cluster address "$1")" "$ROOT_A" -o insecure
    has_server "$ROOT_A" "$1"
}

all_serve() {
    admin status >/dev/null
}

# A purge has the others trim their logs, so that this takes a snapshot.
refill() {
    cluster kill "$1"
    rm -r "${CLUSTER_DIR:?}/$1"
    coord purge "$ROOT_A/nothing"
    eventually have_purged 2
    cluster start "$1"
    eventually all_serve
    grep -q 'installed a snapshot' "$CLUSTER_DIR/$1.log"
}

have_purged() {
    (($(grep -l 'have left this server' "$CLUSTER_DIR"/s?.log | wc -l) >= $1))
}

strike() {
    case $1 in
    2) kill_leader && cluster start ;;
    4) cluster kill s1 s2 s3 && cluster start ;;
    6) refill s2 ;;
    8) cluster kill s2 && cluster start ;;
    esac
    eventually all_serve
    for root in "$A" "$B" "$C"; do eventually status_is "$root" state connected; done
}

check_seed() {
    local round root pids moments=()
    mkdir "$A/$1" "$1"
    for ((round = 0; round < 10; round++)); do
        settle
        pids=()
        for root in 1 2 3; do
            background change_often "$CLUSTER_DIR/m$root/$1" $(($1 * 100 + round * 3 + root))
            pids+=($!)
        done
        strike $round
        wait_for "${pids[@]}"
        settle
        moments+=("$(now "$B")")
        cp -a "$B/$1" "$1/$round"
    done
    for server in s1 s2 s3; do
        use_server $server
        for round in "${!moments[@]}"; do assert_same_tree "$A/$1/@at/${moments[round]}" "$1/$round"; done
        coord log -r "$A/$1" >"$1/$server.log"
        cmp "$1/s1.log" "$1/$server.log"
        umount "$ROOT_A"
    done
    cluster start m1
    for round in "${!moments[@]}"; do
        coord revert "$C/$1" --to "${moments[round]}"
        assert_same_tree "$C/$1" "$1/$round"
    done
}

@test "after random changes, crashes and a refill, every server shows each moment, and revert gives it" {
    cluster_up
    echo "seed ${SEED:=1}"
    check_seed "$SEED"
}

@test "a backup carries the history, and extract takes files out of it" {
    cluster_up --embedded
    mkdir "$A/config"
    put "$A/config/f" one
    zxid=$(now) time=$(date -Ins)
    put "$A/config/f" two
    ln -s f "$A/config/link"
    cp -a "$A/config" copy
    claim "$A/config/@ephemeral/alive" yes
    admin backup backup.db
    put "$A/config/f" three
    cluster kill s1 m1

    coordd extract backup.db /config out
    assert_same_tree out copy
    assert_refuses 'out: Directory not empty' coordd extract backup.db /config out
    assert_refuses 'has no /coord/config' coordd extract backup.db /coord/config other
    cp backup.db short.db
    sqlite3 short.db 'DELETE FROM history'
    assert_refuses 'not a sound backup.*history' coordd restore short.db --data other

    mv cluster/s1 survivor
    coordd restore survivor --data salvaged &
    coordd restore backup.db --data cluster/s1
    wait $!
    cluster start
    for when in "$zxid" "$time"; do assert_holds "$A/config/@at/$when/f" one; done
    put "$A/config/f" four
    assert_equal "$(changes "$A/config/f")" 'written:f written:f created:f'
    cluster down
    rm -r cluster/s1
    mv salvaged cluster/s1
    cluster start
    assert_equal "$(coord log -p --json "$A/config/f" | jq -j .after.data | xargs)" 'three two one'
}

no_server_holds() {
    ! grep -rl "$1" "$CLUSTER_DIR"/s?/
}

@test "a purge removes the bytes from every server's files, also from one that was down" {
    cluster_up --mounts 1
    put "$A/secret" hunter2-first
    cluster stop s1 s2 s3 # So that the checkpoints hold it.
    cluster start
    put "$A/other" kept
    zxid=$(now)
    printf '%9000s' hunter2-second >"$A/tmp"
    mv "$A/tmp" "$A/secret"
    assert_holds "$A/@at/$zxid/secret" hunter2-first
    rm "$A/secret" "$A/other"
    cluster kill s3
    eventually coord purge "$A/secret"
    assert_fails_with 'No data available' cat "$A/@at/$zxid/secret"
    cluster start
    eventually have_purged 3
    no_server_holds hunter2
    assert_holds "$A/@at/$zxid/other" kept
    assert_equal "$(changes "$A/secret")" 'removed:secret written:secret created:secret'

    cluster kill s1 s2 s3
    cluster start
    put "$A/secret" new
    assert_holds "$A/@at/$zxid/other" kept
}

is_forgotten() {
    [[ $(cat "$1" 2>&1) == *'No data available' ]]
}

@test "a damaged history gives errors and no backup, and a server starts without it" {
    cluster_up --embedded
    put "$A/f" precious
    zxid=$(now)
    put "$A/f" later
    cluster stop s1
    sed -i s/precious/PRECIOUS/ cluster/s1/history.db
    cluster start s1
    eventually status_is "$A" state connected
    assert_fails_with 'Input/output error' cat "$A/@at/$zxid/f"
    assert_refuses 'cannot read its history' admin backup backup.db
    grep -q 'history.db: a row fails its checksum' cluster/s1.log

    cluster stop s1
    rm cluster/s1/history.db
    cluster start s1
    put "$A/f" last
    is_forgotten "$A/@at/$zxid/f"
    assert_equal "$(changes "$A/f")" written:f
}

@test "the limits can be set, and an idle cluster forgets too" {
    assert_refuses 'takes a size of 64K or more' coordd serve --data data --history-size 1K
    assert_refuses 'takes a time of 1s or more' coordd serve --data data --history-age soon
    cluster_up --embedded --serve-flags '--history-size 64K'
    put "$A/config" one
    put "$A/counter" 0
    zxid=$(now)
    put "$A/config" two
    for n in {1..20}; do printf '%9000d' "$n" >"$A/counter"; done
    is_forgotten "$A/@at/$zxid/counter"
    assert_holds "$A/@at/$zxid/config" one

    cluster stop s1
    cluster start s1 --history-age 1s
    eventually is_forgotten "$A/@at/$zxid/config"
    cluster stop s1
    cluster start s1 --history-size 0
    eventually eval 'coord log "$A/config" 2>&1 | grep -q "keeps no history"'
    mkdir release
    touch release/f
    coord publish release "$A"
    assert_lists "$A" f
}
