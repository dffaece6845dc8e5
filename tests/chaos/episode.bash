# One episode: the WORKLOADS run on three mounts in a new directory while something happens to the
# cluster. Then each history must be linearizable, and all mounts must show the same tree.
# Scripts that use this run under tests/run, which gives them namespaces and TMPDIR.
# shellcheck shell=bash

set -euo pipefail

read -ra workloads <<<"${WORKLOADS:-register log queue lock group paths sqlite}"
readonly CLIENT_MOUNTS=(m1 m2 m3 m1)
CLIENT_LAUNCHER=()
PROJECT=$PWD
BUILD=$(realpath "$BUILD")
export COORD_BIN=$BUILD/bin CLUSTER_DIR=$TMPDIR/cluster LC_ALL=C
: "${TICK_MS:=50}"

cluster() {
    "$PROJECT/contrib/local-cluster" "$@"
}

# Makes what a workload starts from. One SQLite file serves all episodes.
prepare() {
    case $1 in
    register) printf '%020d\n' 0 >register ;;
    log) touch log ;;
    queue | group) mkdir "$1" ;;
    lock) touch lock && printf '%020d\n' 0 >counter ;;
    paths) mkdir d0 d1 && ln -s d0 link ;;
    sqlite)
        sqlite3 -cmd '.timeout 20000' ../sqlite.db \
            'CREATE TABLE IF NOT EXISTS log (item UNIQUE, padding); DELETE FROM log'
        ;;
    *) echo "there is no workload $1" >&2 && return 1 ;;
    esac
}

# The search recurses once for each step of a history.
judge() (
    ulimit -s unlimited
    "$BUILD/tests/chaos/judge" <"$1.history"
)

# A client that loses a lock is killed by its mount, and comes back as a new one.
keep_client_running() {
    local status
    until "${CLIENT_LAUNCHER[@]}" "$BUILD/tests/chaos/client" "$1" "$2" "$TICK_MS" >>"$1.history"; do
        status=$?
        [[ $1 =~ ^(lock|paths|sqlite)$ && ($status == 137 || $status == 143) ]] || return "$status"
        echo "$1" >>"$TMPDIR/killed-clients"
    done
} 2> >(grep -vE 'Killed|Terminated' >&2)

mounts_agree() {
    local mount
    for mount in m1 m2 m3; do
        sync "$CLUSTER_DIR/$mount" && "$BUILD/tests/tools/tree-state" "$CLUSTER_DIR/$mount" >"$mount.tree" || return
    done 2>/dev/null
    cmp -s m1.tree m2.tree && cmp -s m1.tree m3.tree
}

await() {
    local give_up=$((SECONDS + 30))
    until "$@"; do
        ((SECONDS < give_up)) || { echo "never became true: $*" >&2 && return 1; }
        sleep 0.1
    done
}

has_ended() {
    [[ ! -e /proc/$1 ]]
}

# episode NAME COMMAND...: prints one result. It ends the script at the first failure.
episode() {
    local name=$1 tree=$CLUSTER_DIR/m1/episode workload mount pid clients=() counts=(0 0 0) judged i
    EPISODE=$name # A local is gone by the time that the trap runs.
    trap 'echo "not ok - $EPISODE: see $PWD"' EXIT
    mkdir "$TMPDIR/episode"
    cd "$TMPDIR/episode"
    mkdir "$tree"
    for workload in "${workloads[@]}"; do (cd "$tree" && prepare "$workload"); done
    sync "$CLUSTER_DIR"/m[123]

    for workload in "${workloads[@]}"; do
        for mount in "${CLIENT_MOUNTS[@]}"; do
            keep_client_running "$workload" "$CLUSTER_DIR/$mount/episode" &
            clients+=($!)
        done
    done
    "${@:2}"
    touch stop
    for pid in "${clients[@]}"; do
        await has_ended "$pid"
        wait "$pid"
    done

    await mounts_agree
    for workload in "${workloads[@]}"; do
        await "$BUILD/tests/chaos/client" "$workload" "$tree" 0 >>"$workload.history"
        judged=$(judge "$workload") || { echo "in $workload.history" && exit 1; }
        read -ra judged <<<"$judged"
        for i in 0 1 2; do counts[i]=$((counts[i] + judged[i])); done
    done
    await rm -rf "$tree"
    cd "$TMPDIR"
    rm -r episode
    trap - EXIT
    echo "ok - $name: ${counts[0]} operations succeeded, ${counts[1]} failed, ${counts[2]} unknown"
}
