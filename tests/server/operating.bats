#!/usr/bin/env bats
# A running cluster in an operator's hands: restarts, sessions, metrics and the config file.

load ../helpers
load steady-load

setup_file() {
    cluster_up --mount-options session_timeout=2
}

metric() {
    curl --silent --fail "http://127.0.0.1:7105/metrics" | sed -n "s/^coordfs_$1 //p"
}

# metric_is NAME -gt NUMBER
metric_is() {
    test "$(metric "$1")" "$2" "$3"
}

health_is() {
    [[ $(curl --silent --write-out '%{http_code}' http://127.0.0.1:7105/health) == *"$1" ]]
}

@test "a rolling restart under load fails no write and expires no session" {
    start_steady_load
    for server in "$(cluster leader)" $(cluster followers); do
        cluster stop "$server"
        await_steady_load
        cluster start
    done
    assert_load_was_steady
}

@test "SIGTERM hands leadership over before the server exits" {
    cluster stop "$(cluster leader)"
    run -1 admin status
    assert_output --partial role=leader
}

@test "sessions lists hosts, locks and ephemerals, and expire ends one" {
    session=$(status_of "$A" session)
    claim "$A/@ephemeral/mine" x
    background flock "$A/lock" sleep infinity
    eventually is_in_lock_queue "$B/lock" $!
    run -0 admin sessions
    assert_equal ${#lines[@]} 3
    assert_line --regexp "^session=$session host=$HOSTNAME timeout=2 locks=1 ephemerals=[1-9] "
    admin expire "$session"
    eventually is_absent "$B/mine"
    flock --wait 10 "$B/lock" true
    assert_refuses 'no such session' admin expire "$session"
    run -2 admin expire soon
    eventually has_session_after "$A" "$session"
}

@test "metrics and the health check follow the server" {
    cluster stop s1
    cluster start s1 --metrics 127.0.0.1:7105
    eventually health_is 200
    nodes=$(metric nodes) syncs=$(metric fsync_seconds_count)
    put "$A/f" x
    eventually metric_is zxid -ge "$(attribute "$A/f" mzxid)"
    metric_is nodes -gt "$nodes"
    eventually metric_is sessions -eq 3
    eventually metric_is fsync_seconds_count -gt "$syncs"
    eventually eval 'put "$A/f" y && metric_is commit_seconds_count -gt 0' # It takes samples.
    run -22 curl --silent --fail http://127.0.0.1:7105/other
    cluster stop s2 s3
    eventually health_is 503
    assert_equal "$(metric 'role{role="electing"}')" 1
}

@test "one config file, however untidy, serves coordd, its verbs and a mount" {
    coordd keygen keys
    printf '%s\r\n' '[server]' " data = $PWD/data " id=1 'cluster = 1=127.0.0.1:7200' '' \
        "keys = $PWD/keys/server" 'quota = 1M' '[mount]' 'servers = 127.0.0.1:7200' \
        "keys = $PWD/keys/client" "unsent = $PWD/unsent" >conf
    background coordd serve --config conf
    eventually coordd status --config conf
    mkdir mnt
    coordfs conf mnt 3>&- 4>&-
    eventually eval 'df --block-size 1K --output=size mnt | grep -qx " *1024"'
    umount mnt
    echo -e '[server]\nquorum = 2' >>conf
    assert_refuses "conf:13: a server has no setting 'quorum'" coordd serve --config conf
}

@test "quotes or a comment never become part of a path from the config file" {
    echo -e '[server]\ndata = "data"' >conf
    assert_refuses 'conf:2: write the value of data without quotes' coordd serve --config conf
    echo -e '[server]\ndata = data # fast disk' >conf
    assert_refuses 'conf:2: put the comment after data on a line' coordd serve --config conf
    assert_lists . conf
}

@test "removing a mistyped id is no success" {
    background coordd serve --data data --id 1 --cluster 1=127.0.0.1:7200 --insecure
    eventually coordd status 127.0.0.1:7200 --insecure
    assert_refuses 'server 9 is not a member' coordd member remove 127.0.0.1:7200 9 --insecure
}

@test "a server tells systemd when it is ready, and its role" {
    background python3 -uc '
import socket
notify = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
notify.bind("notify")
while True: print(notify.recv(999).decode())' >told
    eventually test -S notify
    NOTIFY_SOCKET=$PWD/notify background coordd serve --data data
    eventually grep -qx STATUS=leader told
    grep -qx READY=1 told
    kill $! && wait $!
    eventually grep -qx STOPPING=1 told
}
