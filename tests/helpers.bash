# What every bats suite shares; `load helpers` brings it in. Run suites with tests/run.
#
# A suite calls cluster_up in its setup_file. Each test then starts with every host running and
# with $A, $B and $C naming one new, empty directory as the three mounts show it. $ROOT_A, $ROOT_B
# and $ROOT_C are the mount points, and the current directory is a private, local one.
# A test that needs a cluster of its own calls cluster_up itself, in a suite that has none.
# shellcheck shell=bash disable=SC2034

bats_require_minimum_version 1.5.0
# bats_load_library would start fifteen processes for each test.
# shellcheck source=/dev/null
for library in /usr/lib/bats/bats-{support,assert}/src/*.bash; do source "$library"; done

PROJECT=${BASH_SOURCE[0]%/tests/*}
[[ ${BUILD:=build} == /* ]] || BUILD=$PROJECT/$BUILD
export COORD_BIN=$BUILD/bin LC_ALL=C
PATH=$COORD_BIN:$BUILD/tests/tools:$PATH
: "${PATIENCE_SECONDS:=20}"
BACKGROUND_PIDS=()
TREE_TOP=/ # What the mounts show.
((EUID == 0)) || TREE_TOP=/home

# The cluster

cluster() {
    [[ ! $1 =~ ^(stop|kill|cut|deafen)$ ]] || : >"$CLUSTER_DIR/disturbed"
    # shellcheck disable=SC2086 # It is a list of words.
    ${CLUSTER_LAUNCHER:-} "$PROJECT/contrib/local-cluster" "$@"
}

# Takes the options of `local-cluster up`. Sets SERVERS, ZK_SERVERS, ADMIN_KEYS and MOUNT_KEYS.
cluster_up() {
    export CLUSTER_DIR=${BATS_TEST_TMPDIR:-$BATS_FILE_TMPDIR}/cluster
    export ROOT_A=$CLUSTER_DIR/m1 ROOT_B=$CLUSTER_DIR/m2 ROOT_C=$CLUSTER_DIR/m3
    cluster up "$@"
    eval "$(cluster env)"
    export SERVERS ZK_SERVERS ADMIN_KEYS MOUNT_KEYS
    A=$ROOT_A B=$ROOT_B C=$ROOT_C
}

# Runs an administrative verb of coordd against the cluster: admin expire 0x1f
admin() {
    # shellcheck disable=SC2086 # ADMIN_KEYS is a list of words.
    coordd "$1" "$SERVERS" "${@:2}" $ADMIN_KEYS
}

# Kills the leader and waits for the next. The next test's setup starts it again.
kill_leader() {
    cluster kill "$(cluster leader)"
    cluster leader >/dev/null
}

# remount HOST OPTIONS gives a mount more options until the end of the test.
remount() {
    cluster stop "$1"
    echo "$1" >>"$CLUSTER_DIR/remounted"
    cluster start "$1" -o "$2"
}

# Ends the session of the mount that holds a directory, and waits until it has opened the next.
expire_session() {
    local session
    session=$(status_of "$1" session)
    admin expire "$session"
    eventually has_session_after "$1" "$session"
}

has_session_after() {
    ! status_is "$1" session "$2" && status_is "$1" state connected
}

# Lets every mount that is connected see all that has been committed.
settle() {
    local root roots=()
    for root in "$ROOT_A" "$ROOT_B" "$ROOT_C"; do
        if status_is "$root" state connected 2>/dev/null; then roots+=("$root"); fi
    done
    sync "${roots[@]}"
}

# status_of DIR KEY prints a value from that mount's @status.
status_of() {
    local key value
    while IFS='=' read -r key value; do
        [[ $key != "$2" ]] || { echo "$value" && return; }
    done <"$1/@status"
    return 1
}

status_is() {
    local text=''
    read -rd '' text <"$1/@status" || [[ $'\n'$text$'\n' == *$'\n'"$2=$3"$'\n'* ]]
}

# server_of DIR prints the host that serves that mount.
server_of() {
    local address
    address=$(status_of "$1" server)
    echo "s${address: -2:1}"
}

# attribute FILE FIELD prints user.coord.FIELD.
attribute() {
    getfattr --absolute-names --only-values --name "user.coord.$2" "$1"
}

# Processes

# Runs a command or function without bats' tracing, which makes loops a hundred times slower.
untraced() (
    trap - DEBUG ERR
    "$@"
)

# Starts a command or function in a process group of its own, $!, which teardown kills.
background() {
    set -m
    if [[ $(type -t "$1") == function ]]; then
        { trap - DEBUG ERR && "$@"; } 3>&- 4>&- &
    else
        { exec "$@"; } 3>&- 4>&- &
    fi
    set +m
    BACKGROUND_PIDS+=($!)
}

# Waits for background processes, which must all succeed.
wait_for() {
    local pid
    for pid; do wait "$pid"; done
}

as_nobody() {
    setpriv --reuid=65534 --regid=65534 --clear-groups "$@"
}

now_ms() {
    local microseconds=${EPOCHREALTIME/./}
    echo $((microseconds / 1000))
}

# Conditions

# Waits until a command succeeds.
eventually() {
    within "$PATIENCE_SECONDS" "$@"
}

# within SECONDS COMMAND... is `eventually` for a promised time, in whole seconds.
within() (
    trap - DEBUG ERR
    local give_up=$((${EPOCHREALTIME/./} + $1 * 1000000))
    until "${@:2}"; do
        ((${EPOCHREALTIME/./} < give_up)) || { echo "not true within $1 s: ${*:2}" >&2 && exit 1; }
        sleep 0.05
    done
)

# has FILE TEXT: the file holds that text, apart from final newlines.
has() {
    local text
    text=$(cat "$1" 2>/dev/null) && [[ $text == "$2" ]]
}

# lists DIR NAME...: the directory holds exactly those names, given in order.
lists() {
    local names IFS=$'\n'
    names=$(ls -A "$1") && [[ $names == "${*:2}" ]]
}

# Unlike `test ! -e`, this is false on a mount that is dead or cut off.
is_absent() {
    [[ $(stat "$1" 2>&1) == *'No such file or directory' ]]
}

has_lines() {
    [[ -e $1 ]] && (($(wc -l <"$1") >= $2))
}

has_ended() {
    ! grep -qs '^State:.[^Z]' "/proc/$1/status"
}

# is_watching PID: the process has set an inotify watch.
is_watching() {
    grep -qs '^inotify' "/proc/$1/fdinfo/"*
}

is_paused() {
    grep -qs '^State:.T' "/proc/$1/status"
}

# is_waiting_for_mount PID: the process sleeps in a call that its mount has not yet answered.
is_waiting_for_mount() {
    grep -qsE 'request_wait_answer|fuse' "/proc/$1/wchan"
}

# is_in_lock_queue FILE PID: the process holds the file's lock, or waits for it.
is_in_lock_queue() {
    attribute "$1" lock 2>/dev/null | grep -qE "pid[= ]$2\b"
}

# Assertions

# assert_holds FILE TEXT is `has`, showing the difference.
assert_holds() {
    local text
    text=$(cat "$1") && assert_equal "$text" "$2"
}

# assert_lists DIR NAME... is `lists`, showing the difference.
assert_lists() {
    local names IFS=$'\n'
    names=$(ls -A "$1") && assert_equal "$names" "${*:2}"
}

# assert_fails_with TEXT COMMAND...: the command fails, and says that text.
assert_fails_with() {
    local said status=0
    said=$("${@:2}" 2>&1) || status=$?
    [[ $status != 0 && $said == *"$1"* ]] ||
        fail "expected a failure with \"$1\", but got status $status and: $said"
}

# assert_refuses REGEX COMMAND...: the command fails with one line that matches.
assert_refuses() {
    local said status=0
    said=$("${@:2}" 2>&1 3>&- 4>&-) || status=$?
    [[ $status != 0 && $said != *$'\n'* && $said =~ $1 ]] ||
        fail "expected a failure with one line like /$1/, but got status $status and: $said"
}

# Actors

# put FILE TEXT is `echo TEXT >FILE`, but fails if close() does, as built-ins never do.
put() {
    cat >"$1" <<<"$2"
}

# claim FILE TEXT is put with O_EXCL.
claim() {
    (set -C && put "$@")
}

# Starts `calls` in the background, printing to the file `said`, and waits for its first pause.
start_calls() {
    background calls "$@" >said
    eventually is_paused $!
}

# Lets a paused `calls` run to its end, and returns its status. Until it has ended, `wait` may
# report the pause instead.
finish_calls() {
    kill -CONT "$1"
    eventually has_ended "$1"
    wait "$1"
}

# Lets a paused `calls` run to its next pause.
advance_calls() {
    kill -CONT "$1"
    eventually is_paused "$1"
}

# join_lock_queue [FLOCK_OPTION...] FILE NAME starts a flock(1), $!, and waits until it holds the
# lock or has its place in the queue. Once it holds it, it adds NAME to the local file `granted`,
# and it lets go when the local file NAME.done exists.
join_lock_queue() {
    background flock "${@:1:$#-1}" sh -c 'echo "$0" >>granted
                                         until [ -e "$0.done" ]; do sleep 0.02; done' "${*: -1}"
    eventually is_in_lock_queue "${*: -2:1}" $!
}

# record_events [INOTIFYWAIT_OPTION...] PATH writes "EVENT NAME" lines to the local file `events`,
# or to $EVENTS.
record_events() {
    local file=${EVENTS:-events}
    background inotifywait --monitor --format '%e %f' "$@" >"$file" 2>"$file.errors"
    eventually grep -qs 'Watches established' "$file.errors"
}

# The same for the events that change names or finish a write.
record_changes() {
    record_events --event create,close_write,move,delete "$@"
}

# Waits until the events of all earlier commits have been raised on the mount that holds DIR, so
# that a watch set now gets none of them.
drain_events() {
    local name=t$BATS_TEST_NUMBER.drained
    sync "$1"
    background inotifywait --quiet --event create --include "$name" "$1/.." >/dev/null
    eventually is_watching $!
    mkdir "$ROOT_C/$name"
    wait $!
    unset 'BACKGROUND_PIDS[-1]'
}

# assert_events DIR LINE...: exactly these were recorded so far. Events come in commit order, so a
# marker made in DIR, the watched directory on another mount, tells when all have come.
assert_events() {
    local file=${EVENTS:-events} IFS=$'\n'
    mkdir -p "$1/marker"
    eventually grep -q ' marker$' "$file"
    assert_equal "$(sed '/ marker$/,$d' "$file")" "${*:2}"
}

# The life of a test. A suite with a setup or teardown of its own calls these from it.

common_setup() {
    chmod 755 "$BATS_RUN_TMPDIR"
    cd "$BATS_TEST_TMPDIR" || return
    [[ ${CLUSTER_DIR:-} ]] || return 0
    untraced mend_cluster
    [[ -e $CLUSTER_DIR/m1.pid ]] || return 0
    A=$ROOT_A/t$BATS_TEST_NUMBER B=$ROOT_B/t$BATS_TEST_NUMBER C=$ROOT_C/t$BATS_TEST_NUMBER
    mkdir "$A"
    untraced settle
}

# Undoes what the last test did to hosts through `cluster`.
mend_cluster() {
    local file pid host
    [[ -e $CLUSTER_DIR/disturbed ]] || return 0
    for file in "$CLUSTER_DIR"/*.pid; do
        read -r pid _ <"$file"
        kill -CONT "$pid" 2>/dev/null || :
    done
    [[ ! -e $CLUSTER_DIR/s1.net ]] || cluster heal
    [[ ! -e $CLUSTER_DIR/remounted ]] || while read -r host; do
        cluster stop "$host"
    done <"$CLUSTER_DIR/remounted"
    cluster start
    rm -f "$CLUSTER_DIR/disturbed" "$CLUSTER_DIR/remounted"
}

common_teardown() {
    local pid
    for pid in "${BACKGROUND_PIDS[@]}"; do
        disown "$pid" 2>/dev/null || :
        kill -KILL -- "-$pid" 2>/dev/null || :
    done
    [[ ${CLUSTER_DIR:-} ]] || return 0
    [[ ${BATS_TEST_COMPLETED:-} ]] || tail -n 8 "$CLUSTER_DIR"/*.log
    [[ $CLUSTER_DIR != "$BATS_TEST_TMPDIR"/* ]] || cluster down
}

setup() {
    common_setup
}

teardown() {
    common_teardown
}

teardown_file() {
    [[ ! ${CLUSTER_DIR:-} ]] || cluster down
}
