#!/usr/bin/env bats
# Backups, restores, and servers whose data is wiped, damaged or from a newer version.

load ../helpers
load shifted-clock

fence_of() {
    coord lock "$1" -- printenv COORD_FENCE
}

# Every transaction gives both files one value.
set_pairs() {
    for ((n = 0; ; n++)); do
        printf 'set %s %d\n' "$A/left" $n "$A/right" $n | coord txn
        echo $n >"$A/jobs/@sequential/job-"
    done
}

last_job() {
    local jobs=("$1"/jobs/job-*)
    echo "${jobs[-1]##*/}"
}

# scribble FILE TEXT changes a letter of that text, wherever it is in the file.
scribble() {
    grep -q "$2" "$1"
    sed -i "s/$2/X${2:1}/g" "$1"
}

servers_agree() {
    (($(admin status | grep -o 'zxid=[0-9]*' | sort -u | wc -l) == 1))
}

serve_alone() {
    background coordd serve --data "$1"
    eventually coordd status "$1/coord.sock"
}

@test "a backup under load restores to a consistent tree, past all fences and sequence numbers" {
    cluster_up --mounts 1
    mkdir "$A/jobs"
    touch "$A/left" "$A/right" "$A/lock"
    versions write "$A/large" 1 1
    claim "$A/@ephemeral/alive" yes
    make-files "$A/jobs" 1 500
    large=$(cksum <"$A/large")
    background set_pairs
    eventually test -s "$A/left"
    admin backup saved
    kill -- "-$!"
    put "$A/jobs/@sequential/job-" after
    fence=$(fence_of "$A/lock") job=$(last_job "$A")
    assert_equal "$(stat --format %a saved)" 600
    cluster down
    rm -r cluster/s?/
    coordd restore saved --data cluster/s1
    coordd restore saved --data cluster/s2
    cluster_up --mounts 1
    assert_lists "$A" jobs large left lock right
    [[ -s $A/left ]] && cmp "$A/left" "$A/right"
    assert_equal "$(cksum <"$A/large")" "$large"
    assert_holds "$A/jobs/500" 500
    assert_equal "$(admin sessions | wc -l)" 1
    (($(fence_of "$A/lock") > fence))
    put "$A/jobs/@sequential/job-" restored
    [[ $(last_job "$A") > $job ]]
}

# restore_and_use SOURCE makes a new cluster, and sets $fence and $job to what it hands out.
restore_and_use() {
    cluster down
    rm -r cluster/s?/
    local server restores=()
    for server in s1 s2 s3; do
        cp -a "$1" "$server.$1"
        background coordd restore "$server.$1" --data cluster/$server
        restores+=($!)
    done
    wait_for "${restores[@]}"
    rm -r s?."$1"
    cluster_up --mounts 1
    for _ in 1 2 3; do put "$A/jobs/@sequential/job-" restored; done
    fence=$(fence_of "$A/lock") job=$(last_job "$A")
}

@test "a second restore of one backup, or of one directory, repeats no fence and no sequence number" {
    cluster_up --mounts 1
    mkdir "$A/jobs"
    admin backup saved
    eventually servers_agree
    cluster down
    cp -a cluster/s1 survivor
    for source in saved survivor; do
        restore_and_use $source
        old_fence=$fence old_job=$job
        restore_and_use $source
        jobs=("$A"/jobs/job-*)
        ((fence > old_fence))
        [[ ${jobs[0]##*/} > $old_job ]]
    done
}

@test "the jump follows a backup's age, and a restore warns when it cannot" {
    serve_alone data
    coordd backup data/coord.sock saved
    run -0 with_clock +1d coordd restore saved --data a
    assert_output --regexp '^restored .* jump of 186[4-9][0-9]{5}$'
    run -0 with_clock +11d coordd restore saved --data b
    assert_output --regexp 'over ten days old.*--jump.* jump of 1000000000$'
    run -0 with_clock -1d coordd restore saved --data c
    assert_output --regexp 'age of this data is unknown.*--jump.* jump of 100000000$'
    run -0 with_clock +11d coordd restore saved --data d --jump 5
    assert_output --regexp '^restored .* jump of 5$'
}

@test "a backup that fails keeps the last one, and a restore refuses what is unsound" {
    serve_alone data
    run -0 script --quiet --return --command 'coordd backup data/coord.sock saved' /dev/null
    assert_output --partial 'saving: 0 MiB'
    cp saved before
    assert_refuses 'in use' coordd restore saved --data data
    kill $! && wait $!
    run -3 coordd backup data/coord.sock saved
    cmp saved before
    assert_refuses 'already holds' coordd restore saved --data data
    assert_refuses 'No such file' coordd restore absent --data new
    assert_refuses 'not a sound backup' coordd restore /etc/passwd --data new
    head -c 10000 saved >short
    assert_refuses 'not a sound backup' coordd restore short --data new
    sqlite3 saved 'UPDATE nodes SET mode = 511'
    assert_refuses 'fails its checksum' coordd restore saved --data new
    assert_lists . before data saved short
}

@test "a server that is wiped or damaged is refilled from its peers, and serves no wrong byte" {
    cluster_up --mounts 1
    put "$A/f" precious-value
    for harm in 'rm -r cluster/s1' 'scribble cluster/s1/tree.db precious' \
        'truncate --size 6000 cluster/s1/tree.db' 'rm cluster/s1/log.db cluster/s1/log.db-wal'; do
        put "$A/other" "$harm"
        eventually servers_agree
        cluster stop s1
        $harm
        cluster start
        coordd backup "$(cluster address s1)" copy --insecure
        assert_equal "$(sqlite3 copy "SELECT data FROM nodes WHERE name = 'f'")" precious-value
    done
    assert_equal "$(grep -c 'damaged: .*refilling' cluster/s1.log)" 3
    eventually is_absent cluster/s1/awaiting-refill
    grep -q Xrecious cluster/s1/damaged/tree.db
}

@test "when a majority's data is gone, nothing serves until a survivor's is restored" {
    cluster_up --mounts 1
    put "$A/f" precious-value
    eventually servers_agree
    cluster kill s1 s2 s3 m1
    cp -a cluster/s1 survivor
    for server in s1 s2 s3; do
        sqlite3 cluster/$server/tree.db 'INSERT INTO settings VALUES (9, 9, 9, 9)'
        cluster start $server
    done
    run ! within 1 admin status # Three empty servers would have formed a new cluster by now.
    cluster down
    grep -q 'awaits a refill' cluster/s2.log
    rm -r cluster/s[13]/ cluster/s2/{log,tree}.*
    coordd restore survivor --data cluster/s2 --jump 7000
    cluster_up --mounts 1
    assert_holds "$A/f" precious-value
    put "$A/@sequential/n" x
    assert_lists "$A" f n0000007001
}

@test "a lone server refuses data that is damaged, newer or another's, and leaves it as it is" {
    serve_alone data
    kill $! && wait $!
    assert_equal "$(stat --format %a data data/* | sort -u | xargs)" '600 700'
    assert_refuses 'belongs to server 1, and --id says 2' \
        coordd serve --data data --id 2 --cluster 2=127.0.0.1:7200 --insecure
    assert_refuses 'made without --cluster' \
        coordd serve --data data --id 1 --cluster 1=127.0.0.1:7200 --insecure
    for file in log.db tree.db; do
        cp -a data newer-$file
        sqlite3 newer-$file/$file 'PRAGMA user_version = 3'
        assert_refuses "$file: it has format 3, from a newer coordd" coordd serve --data newer-$file
    done
    sqlite3 data/tree.db 'UPDATE checkpoint SET zxid = zxid + 1'
    assert_refuses 'damaged: .*checksum.*restore a backup' coordd serve --data data
    assert_lists data history.db log.db log.db-wal log.mark tree.db
}

@test "on a full disk a server says so and does not start; with room, or moved, it has all its data" {
    mkdir -p cluster/s1
    mount -t tmpfs -o size=16M tmpfs cluster/s1
    cluster_up --embedded
    put "$A/f" precious-value
    cluster kill s1 m1
    run ! cp /dev/zero cluster/s1/ballast
    assert_refuses 'disk of cluster/s1 is full: make room' coordd serve --data cluster/s1
    truncate --size -16K cluster/s1/ballast
    assert_refuses 'disk of cluster/s1 is full: make room' coordd serve --data cluster/s1
    mkdir larger
    cp -a cluster/s1/{history,log,tree}.* larger
    rm cluster/s1/ballast
    cluster start
    assert_holds "$A/f" precious-value
    cluster down
    umount cluster/s1
    mv -T larger cluster/s1
    cluster start
    assert_holds "$A/f" precious-value
}
