#!/usr/bin/env bats
# coordd serve and coordd status: flags, exit codes, and who may join a cluster.

load ../helpers

# has_status N: `coordd status` exits N. What it printed is in the file `report`.
has_status() {
    local status=0
    admin status >report 2>/dev/null || status=$?
    ((status == $1))
}

@test "status prints a line a server, and exits 0 healthy, 1 degraded, 3 without a leader" {
    cluster_up --mounts 0
    eventually has_status 0
    run cat report
    assert_equal "${#lines[@]}" 3
    assert_line --index 1 --regexp '^id=2 addr=127.0.0.1:7120 role=(leader|follower) zxid=[0-9a-fx]+'
    assert_equal "$(grep -c role=leader <<<"$output")" 1
    cluster kill s1
    eventually has_status 1
    run cat report
    assert_equal "${#lines[@]}" 3
    assert_line --regexp 'addr=127.0.0.1:7110 role=down'
    cluster kill s2
    eventually has_status 3
    eventually eval 'admin status | grep -q "^id=3 .*role=electing"'
}

@test "bad flags get one line that names the cause" {
    members=1=127.0.0.1:7110,2=127.0.0.1:7120,3=127.0.0.1:7130
    assert_refuses nonsense coordd nonsense
    assert_refuses nonsense coordd serve --data d --nonsense
    assert_refuses --data coordd serve
    assert_refuses --id coordd serve --data d --cluster $members --insecure
    assert_refuses '--id|4' coordd serve --data d --id 4 --cluster $members --insecure
    assert_refuses '--id|one' coordd serve --data d --id one --cluster $members --insecure
    assert_refuses '--cluster|127.0.0.1' coordd serve --data d --id 1 --cluster 1=127.0.0.1 --insecure
    assert_refuses '--cluster|twice' coordd serve --data d --id 1 --cluster $members,1=127.0.0.1:7140 --insecure
    assert_refuses --insecure coordd serve --data d --id 1 --cluster $members
    assert_refuses --insecure coordd status 127.0.0.1:7110
    assert_refuses /dev/null/d coordd serve --data /dev/null/d
}

@test "a data directory or a port that is in use gets one line that names it" {
    cluster_up --servers 1 --mounts 0
    assert_refuses "$CLUSTER_DIR/s1.* in use" \
        coordd serve --data "$CLUSTER_DIR/s1" --id 1 --cluster 1=127.0.0.1:7200 --insecure
    assert_refuses '711[01].* in use' coordd serve --data d --id 1 --cluster 1=127.0.0.1:7110 --insecure
    eventually admin status
}

@test "without --cluster it serves one socket, to its owner only" {
    cluster_up --embedded
    assert_equal "$SERVERS" "$CLUSTER_DIR/s1/coord.sock"
    assert_equal "$(ss --no-header --listening --tcp)" ''
    coordd status "$SERVERS"
    chmod 755 "$CLUSTER_DIR/s1"
    run ! as_nobody coordd status "$SERVERS"
    put "$A/f" kept
    cluster kill s1
    cluster start
    put "$A/g" more
    assert_equal "$(cat "$A"/[fg])" $'kept\nmore'
}

@test "a path that leads to no server's socket gets its real cause, from every verb" {
    touch plain
    for verb in sessions 'backup saved' 'expire 1'; do
        read -ra words <<<"$verb"
        assert_refuses 'typo.sock: No such file' coordd "${words[0]}" ./typo.sock "${words[@]:1}"
    done
    assert_refuses 'typo.sock: No such file' coordd member remove ./typo.sock 1
    assert_refuses 'plain: it is not a socket' coordd sessions ./plain
    assert_refuses 'it is a directory, not a socket' coordd sessions "$PWD"
    assert_refuses 'typo.conf: No such file' coordd sessions --config typo.conf
    run -3 coordd status ./typo.sock
    assert_line --partial 'typo.sock: No such file'
    background coordd serve --data data
    eventually coordd status data/coord.sock
    kill -KILL $!
    eventually has_ended $!
    eventually assert_refuses 'coord.sock: Connection refused' coordd sessions data/coord.sock
}

@test "a new cluster forms only when all of its members have met" {
    members=1=127.0.0.1:7110,2=127.0.0.1:7120,3=127.0.0.1:7130
    export SERVERS=127.0.0.1:7110,127.0.0.1:7120,127.0.0.1:7130 ADMIN_KEYS=--insecure
    for id in 1 2; do
        background coordd serve --data d$id --id $id --cluster $members --insecure 2>$id.log
    done
    eventually eval '(($(admin status | grep -c electing) == 2))'
    run ! within 2 has_status 1
    background coordd serve --data d3 --id 3 --cluster $members --insecure 2>3.log
    eventually has_status 0
}

@test "a wiped server has no vote until it has caught up" {
    cluster_up --mounts 1
    cluster kill s3
    put "$A/f" 'on s1 and s2 only'
    cluster kill s1 s2
    rm -r "$CLUSTER_DIR/s2"
    cluster start s2
    cluster start s3
    run ! within 2 has_status 1
    cluster start
    cluster kill s1
    sync "$A"
    remount m1 rw
    assert_holds "$A/f" 'on s1 and s2 only'
}

@test "a server of another cluster is refused" {
    cluster_up --mounts 0
    cluster down
    mv "$CLUSTER_DIR/s3" foreign
    rm -r "$CLUSTER_DIR"/s[12]
    cluster_up --mounts 0
    cluster stop s3
    rm -r "$CLUSTER_DIR/s3"
    background coordd serve --data foreign --id 3 --insecure \
        --cluster 1=127.0.0.1:7110,2=127.0.0.1:7120,3=127.0.0.1:7130 2>"$CLUSTER_DIR/foreign.log"
    eventually grep -qE '(another|different|other) cluster' "$CLUSTER_DIR"/*.log
    eventually has_status 1
    run admin status
    refute_line --regexp '7130 role=(leader|follower)'
}

@test "make run mounts one server and says what to try; make stop undoes it and keeps the data" {
    settings=(--silent --directory "$PROJECT" BUILD="${BUILD#"$PROJECT"/}" MAKE=:
        MOUNT="$PWD/coord" DATA="$PWD/data")
    run make "${settings[@]}" run
    assert_success
    assert_output --partial @ephemeral
    put coord/f kept
    make "${settings[@]}" run
    make "${settings[@]}" stop
    assert_lists coord
    eventually eval '! pgrep --full "$PWD/"'
    make "${settings[@]}" run
    assert_holds coord/f kept
    make "${settings[@]}" stop
}
