# Looking at a fleet: sessions, locks and members, as text and as JSON.

load ../helpers
load keys

setup_file() {
    cluster_up --keys --mount-options session_timeout=30
}

# ask WORD... runs a verb of one or two words against the cluster.
ask() {
    # shellcheck disable=SC2086 # ADMIN_KEYS is a list of words.
    coordd "$@" "$SERVERS" $ADMIN_KEYS
}

session_of() {
    ask sessions --json | jq -se ".[] | select(.session == $1) | $2"
}

@test "locks gives each lock's path, its holders, and its waiters in turn" {
    run -0 ask locks
    assert_output ''
    mkdir "$A/d"
    touch "$A/d/my \"lock\"" "$A/gone"
    settle
    join_lock_queue --shared "$C/d/my \"lock\"" first && first=$!
    join_lock_queue --shared "$A/d/my \"lock\"" second && second=$!
    join_lock_queue "$C/d/my \"lock\"" third && third=$!
    join_lock_queue "$B/d/my \"lock\"" fourth && fourth=$!
    join_lock_queue "$A/gone" fifth
    rm "$A/gone"

    run -0 ask locks
    assert_equal ${#lines[@]} 5
    assert_line --index 0 --regexp '^path=- inode=[0-9]+ state=holder mode=exclusive '
    assert_line --index 1 --regexp "^path=/${A##*/}/d/my.x20\"lock\" inode=[0-9]+ state=holder mode=shared \
host=$HOSTNAME pid=$first age=[0-9.]+ session=$(status_of "$C" session) fence=[1-9][0-9]*$"
    assert_line --index 4 --regexp "state=waiter mode=exclusive host=$HOSTNAME pid=$fourth "
    assert_equal "$(ask locks --json | jq -c 'select(.path) | [.path, [.holders[].pid], [.waiters[].pid]]')" \
        "[\"/${A##*/}/d/my \\\"lock\\\"\",[$first,$second],[$third,$fourth]]"
}

@test "a long list of locks is whole" {
    seq -f "create $A/%g" 700 | coord txn >/dev/null
    settle
    for mount in "$A" "$B"; do
        background python3 -c 'import fcntl, os, sys, time
for number in range(1, 701):
    fcntl.flock(os.open(f"{sys.argv[1]}/{number}", os.O_RDONLY), fcntl.LOCK_SH)
print(flush=True)
time.sleep(600)' "$mount" >>locked
    done
    PATIENCE_SECONDS=100 eventually has_lines locked 2
    assert_equal "$(ask locks --json | jq "select(.path // \"\" | startswith(\"/${A##*/}/\")) | .holders | length" |
        uniq -c | xargs)" '700 2'
}

@test "sessions gives each client's address, key, version and server, and how long it has been silent" {
    for mount in "$A" "$B" "$C"; do
        server=$(server_of "$mount")
        session_of "$(status_of "$mount" session)" ".server == ${server#s} and .key == \"client\" and .heartbeat < 30
            and (.address | test(\"^127.0.0.1:[0-9]+$\")) and .version == \"$(coordfs --version | cut -d ' ' -f 2)\""
    done
    session=$(status_of "$C" session)
    cluster kill m3
    eventually session_of "$session" '.server == null and .address == null and .heartbeat > 1'
    run -0 ask sessions
    assert_line --regexp "^session=$session host=$HOSTNAME .* address=- .* server=- heartbeat=[0-9.]+$"
}

@test "member list shows every member, also one that has never been reached" {
    # shellcheck disable=SC2086
    coordd member add "$SERVERS" 9=127.0.0.1:7990 $ADMIN_KEYS
    # shellcheck disable=SC2086
    run -0 coordd member list "$(cluster address "$(cluster leader)")" $ADMIN_KEYS
    assert_equal "$(grep -cE 'kind=voter role=(leader|follower)' <<<"$output")" 3
    assert_line --regexp '^id=9 addr=127.0.0.1:7990 kind=learner role=down '
    assert_equal "$(ask member list --json | jq -r .id | xargs)" '1 2 3 9'
    # shellcheck disable=SC2086
    coordd member remove "$SERVERS" 9 $ADMIN_KEYS
    assert_equal "$(ask status --json | jq -r .role | sort | xargs)" 'follower follower leader'
    run -3 coordd member list 127.0.0.1:7990 --insecure
}

@test "a host whose config has only [mount] can look, as far as its key allows" {
    issue watcher --ro /
    issue narrow --rw /app
    for name in watcher narrow; do
        printf '[mount]\nservers = %s\nkeys = %s\nstale_reads\n' "$SERVERS" "$PWD/$name" >$name.conf
        assert_equal "$(coordd member list --config $name.conf | wc -l)" 3
    done
    mount_as m2 watcher
    coordd locks --config watcher.conf
    coordd sessions "$SERVERS" --config watcher.conf | grep ' key=watcher '
    for verb in locks sessions; do assert_refuses 'needs the server key' coordd $verb --config narrow.conf; done
}
