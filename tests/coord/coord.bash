# What coord's suites share. They name each coord that they start, and steer its command by name.
# shellcheck shell=bash

load ../helpers

declare -gA PID

# start NAME ARG... runs coord in the background, with its output in NAME.out and NAME.err.
start() {
    background coord "${@:2}" >"$1.out" 2>"$1.err"
    PID[$1]=$!
}

# start_party NAME ARG... adds a command that logs "NAME in", and stays until it is let out.
start_party() {
    start "$@" -- sh -c '
        rm -f "$0.fifo" && mkfifo "$0.fifo"
        echo $$ >"$0.pid"
        echo "${COORD_FENCE:-}" >"$0.fence"
        [ -z "${COORD_ITEM:-}" ] || cat >"$0.item"
        echo "$0 in" >>log
        read -r status <"$0.fifo"
        echo "$0 out" >>log
        exit "$status"' "$1"
}

enters() {
    local name
    for name; do eventually grep -qsx "$name in" log; done
}

# let_out NAME [STATUS]
let_out() {
    enters "$1"
    timeout "$PATIENCE_SECONDS" sh -c 'echo "$1" >"$0.fifo"' "$1" "${2:-0}"
}

# ends STATUS NAME...: those coords end with that status.
ends() {
    local name status
    for name in "${@:2}"; do
        eventually has_ended "${PID[$name]}"
        status=0 && wait "${PID[$name]}" || status=$?
        ((status == $1)) || fail "$name ended with $status, not $1: $(cat "$name.err")"
    done
}

# signal SIGNAL NAME goes to that coord alone.
signal() {
    kill "-$1" "${PID[$2]}"
}

# Kills a coord, and waits until its command, if it has one, has gone with it.
kill_9() {
    signal KILL "$1"
    ends 137 "$1"
    [[ ! -e $1.pid ]] || eventually has_ended "$(<"$1.pid")"
}

# Whether the process, or a recipe's child, has looked and now sleeps until something changes.
is_parked() {
    local pid
    for pid in "$1" $(cat "/proc/$1/task/$1/children" 2>/dev/null); do
        [[ $(cat "/proc/$pid/wchan" 2>/dev/null) != *poll* ]] || return 0
    done
    return 1
}

# waits NAME...: those coords have taken their places, every mount shows that, and they still wait.
waits() {
    local name
    for name; do eventually is_parked "${PID[$name]}"; done
    untraced settle
    for name; do
        eventually is_parked "${PID[$name]}"
        if grep -qsx "$name in" log; then fail "$name did not wait"; fi
    done
}

waits_after_command() {
    local name
    untraced settle
    for name; do
        eventually has "/proc/${PID[$name]}/task/${PID[$name]}/children" ''
        eventually is_parked "${PID[$name]}"
    done
}

# drain NAME waits until every mount has raised the events of all earlier commits. They come in
# order, so it waits for that of a new directory, made through another mount.
drain() {
    local mount maker=$C
    for mount in "$A" "$B" "$C"; do
        start "$1" wait "$mount/$1"
        waits "$1"
        mkdir "$maker/$1"
        ends 0 "$1"
        rmdir "$maker/$1"
        untraced settle
        maker=$mount
    done
}

lock_has_users() {
    (($(attribute "$1" lock 2>/dev/null | grep -c .) == $2))
}

# A barrier's directory holds only the record of its newest round.
is_swept() {
    local names
    names=$(ls -Am "$1") && [[ $names =~ ^round-[0-9]+(, verdict-[0-9]+)?$ ]]
}

# Runs coord, killing it as it makes its Nth call of that kind. Fails if it makes fewer.
kill_at_call() {
    local status=0
    ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 strace -o /dev/null -e "trace=$1" \
        -e "inject=$1:signal=KILL:when=$2" coord "${@:3}" || status=$?
    ((status == 137))
}

# Counts each time that the process has gone to sleep, which it does at least once for a wake-up.
sleeps_of() {
    sed -n 's/^voluntary_ctxt_switches:\t//p' "/proc/$1/status"
}

log_is() {
    local IFS=$'\n'
    assert_equal "$(cat log)" "$*"
}
