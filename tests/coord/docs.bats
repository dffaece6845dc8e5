# The examples of docs/recipes.md, as they are printed but for the mount point.
# shellcheck disable=SC2317 # both_ways calls each `check`.

load coord

setup_file() {
    cluster_up
}

# The programs that the examples call log their calls, and fail if HOST.fails names them.
setup() {
    common_setup
    cat >stub <<'EOF'
#!/bin/sh
name=${0##*/}
case $name in
hostname) exec echo "$HOST" ;;
consume) set -- "$(cat)" ;;
esac
echo "$HOST" "$name" "$@" >>log
[ "$name" != server ] || exec sleep 99
! grep -qsx "$name" "$HOST.fails"
EOF
    chmod +x stub
    for name in hostname systemctl work reload server consume prepare finish healthy promote generate; do
        ln -s stub $name
    done
}

# block HEADING N prints the Nth example under that heading.
block() {
    awk -v heading="$1" -v wanted="$2" '
        /^```/ { inside = !inside; count += inside && here; next }
        inside { if (here && count == wanted) { print; found = 1 }; next }
        /^#/ { sub(/^#+ /, ""); here = $0 == heading }
        END { exit !found }' "$PROJECT/docs/recipes.md"
}

# on HOST HEADING N runs that example on mount A, B or C.
on() {
    local script
    script=$(block 'Building blocks' 1 && block "$2" "$3") || return
    echo "$2 $3" >>"$BATS_FILE_TMPDIR/examples"
    HOST=$1 PATH=$PWD:$PATH bash -c "${script//\/coord\//${!1}/}"
}

logs() {
    eventually grep -qsx "$1" log
}

# Runs an example on all three hosts at once, where it must succeed.
on_all() {
    local host pids=()
    for host in A B C; do
        background on $host "$@"
        pids+=($!)
    done
    wait_for "${pids[@]}"
}

# Runs a check once for coord's example and once for the plain one, each in a fresh directory.
both_ways() {
    local way
    for way in 1 2; do
        mkdir "$A/$way" && settle
        A=$A/$way B=$B/$way C=$C/$way "$1" $way
        rm -f log
    done
}

@test "name service" {
    check() { assert_equal "$(on A 'Name service' "$1" | tail -n 1)" 10.0.0.7:5432; }
    both_ways check
}

@test "configuration" {
    check() {
        mkdir "$B/config" && settle
        background on B Configuration "$1"
        eventually has_lines log "$1"
        echo new >"$A/config/app.conf"
        eventually has_lines log $(($1 + 1))
        kill -- -$!
    }
    both_ways check
    coord create "$A/counter" 0
    settle
    on_all Configuration 3
    eventually has "$A/counter" 3
    mkdir "$A/config"
    echo old >"$A/config/app.conf"
    echo generate >A.fails
    run -1 on A Configuration 4
    has "$A/config/app.conf" old
    on B Configuration 4
    has "$B/config/app.conf" ''
}

@test "group membership" {
    check() {
        background on B 'Group membership' "$1"
        logs 'B server'
        eventually has "$A/services/web/B" 10.0.0.5:80
        kill -KILL -- -$!
        eventually lists "$A/services/web"
    }
    both_ways check
}

@test "the loops that retry end at an error that is no conflict" {
    coord create "$A/counter" 0
    mount --mkdir --bind -o ro "$A" read-only
    A=$PWD/read-only run -1 on A Configuration 3
    assert_output --partial 'Read-only file system'
    A=$PWD/read-only run -1 on A 'Simple lock' 1
    assert_output --partial 'Read-only file system'
    umount read-only
}

@test "locks" {
    check() {
        on_all 'Simple lock' "$1"
        on_all 'Lock without herd effect' "$1"
        on_all 'Read/write lock' "$1"
        assert_equal "$(sort log | uniq -c | xargs)" '4 A work 4 B work 4 C work'
    }
    both_ways check
    on_all Semaphore 1
}

@test "barriers" {
    check() {
        mkdir "$B/gates" && touch "$B/gates/maintenance"
        background on B 'Gate barrier' "$1"
        eventually eval "grep -qs 'inotify.* ino:$(printf %x "$(stat -c %i "$B/gates")") ' /proc/[0-9]*/fdinfo/*"
        [[ ! -e log ]]
        rm "$B/gates/maintenance"
        wait_for $!
        on_all 'Counting barrier' "$1"
        on_all 'Double barrier' "$1"
        assert_equal "$(sort log | uniq -c | xargs)" '2 A work 3 B work 2 C work'
    }
    both_ways check
}

@test "queue" {
    check() {
        on_all Queue "$1"
        assert_equal "$(grep -c ' consume resize 17.jpg$' log)" 3
        coord wait --empty --timeout 20 "$A/jobs"
    }
    both_ways check
}

@test "two-phase commit" {
    check() {
        on_all 'Two-phase commit' "$1"
        assert_equal "$(grep -c 'finish commit' log)" 3
        settle && rm -r "$A/votes" && settle
        echo prepare >B.fails
        on_all 'Two-phase commit' "$1"
        assert_equal "$(grep -c 'finish abort' log)" 3
        rm B.fails
    }
    both_ways check
}

@test "leader election" {
    on_all 'Leader election' 1
    start_party a elect "$A/elections/db" primary
    enters a
    settle
    assert_equal "$(on B 'Leader election' 2)" primary
    let_out a
    on_all 'Leader election' 3
    assert_equal "$(grep -c work log)" 6
}

@test "transactions" {
    coord create "$A/mode" blue
    run -0 on A Transactions 1
    has "$output" $'mode\tblue green'
    run -1 on A Transactions 1
}

@test "deploying several files: a first release, a smaller second, and an empty one" {
    job='Deploy several config files and reload'
    mkdir conf
    background on B "$job" 2
    run -1 on A "$job" 1
    is_absent "$A/app"
    echo 1 | tee conf/a >conf/b
    on A "$job" 1
    logs 'B systemctl reload app'
    diff -r conf app-conf
    echo 2 >conf/a && rm conf/b
    on A "$job" 1
    eventually diff -rq conf app-conf
    rm conf/a
    run -1 on A "$job" 1
    assert_lists "$A/app" a
    has app-conf/a 2
}

@test "feeding a load balancer: no back end, two, none again, and a second start" {
    job='Feed a load balancer'
    server='server 10.0.0.5:80;'
    is_kept() { eventually grep -q 'left as it was' watch.err; }
    background on C "$job" 2 2>>watch.err
    watcher=$!
    is_kept
    [[ ! -e backends.conf ]]
    background on A "$job" 1
    first=$!
    background on B "$job" 1
    eventually has backends.conf "$server"$'\n'"$server"
    kill -KILL -- "-$!"
    eventually has backends.conf "$server"
    eventually test ! -e .backends.conf.then-due
    : >watch.err
    kill -KILL -- "-$first"
    is_kept
    has backends.conf "$server"

    kill -KILL -- "-$watcher"
    rm log
    coord create "$A/services/web/static" 10.0.0.5:80
    sync "$C"
    background on C "$job" 2
    eventually eval 'pgrep -g $! -x coord >pid'
    watcher=$(<pid)
    eventually eval "is_watching $watcher && has /proc/$watcher/task/$watcher/children '' && is_parked $watcher"
    [[ ! -e log ]]
}

@test "a cron job runs once, in a new directory, and not on a second call" {
    on_all 'Run a cron job once across a fleet' 1
    run -0 on B 'Run a cron job once across a fleet' 1
    assert_output ''
    records=("$B"/cron/backup/*) # There are two only if the test spans midnight.
    assert_equal "$(grep -c work log)" ${#records[@]}
    assert_equal "$(cut -d = -f 1 "${records[0]}")" \
        "$(sed -n '/^period=/,/^status=/s/=.*//p' "$PROJECT/docs/recipes.md")"
}

@test "a worker waits at an empty queue, takes an empty item, and can be started again" {
    for host in A B; do
        background on $host 'Work through a queue' 1
        eventually test -d "$C/jobs"
        coord queue put "$C/jobs" ''
        coord queue put "$C/jobs" second
        coord wait --empty --timeout 20 "$C/jobs"
        kill -KILL -- "-$!"
    done
    log_is 'A consume ' 'A consume second' 'B consume ' 'B consume second'
}

@test "a rolling restart starts from nothing, stops at the first failure, and goes on when run again" {
    on_all 'Restart a fleet two at a time' 1
    assert_equal "$(grep -c 'restart app' log)" 3
    rm log
    echo healthy >B.fails
    run -1 on B 'Restart a fleet two at a time' 1
    run -1 on C 'Restart a fleet two at a time' 1
    assert_output 'B failed'
    log_is 'B systemctl restart app' 'B healthy'
    rm B.fails
    on B 'Restart a fleet two at a time' 1
    on C 'Restart a fleet two at a time' 1
    lists "$C/restart-42/busy"
}

@test "a primary is elected in an empty directory, then its successor, and then again" {
    background on A 'Elect a primary and fence the old one' 1
    first=$!
    logs 'A server'
    background on B 'Elect a primary and fence the old one' 1
    coord wait --count 2 --timeout 20 "$C/elections/db"
    has "$C/primary" A
    kill -KILL -- "-$first"
    logs 'B server'
    has "$B/primary" B
    rm "$B"/elections/db/*
    eventually eval '(($(grep -c "B server" log) == 2))'
}

@test "a script tells a missing file from a present one, from an outage and from a missing mount" {
    job='Tell an outage from a missing file'
    on A "$job" 1
    touch "$B/freeze"
    run -0 on A "$job" 1
    assert_output 'deploys are frozen'
    rm "$A/freeze"
    A=$PWD run -1 on A "$job" 1
    cluster kill s1 s2 s3
    run -1 on A "$job" 1
    assert_line 'cannot tell, so not deploying'
    log_is 'A work'
    cluster start
}

@test "the tests above ran every example" {
    assert_equal "$(sort -u "$BATS_FILE_TMPDIR/examples" | wc -l)" \
        "$(($(grep -c '^```sh' "$PROJECT/docs/recipes.md") - 1))"
}
