# A load that must not notice what an operator does: on each mount a writer, and an ephemeral file.
# shellcheck shell=bash

append_until_stopped() {
    local n=0
    until [[ -e stop ]]; do
        echo $((++n)) >>"$1" || return
        sleep 0.002
    done
    echo $n >"${1##*/}.count"
}

start_steady_load() {
    local mount
    STEADY_PIDS=()
    for mount in A B C; do
        status_of "${!mount}" session >"$mount.session"
        claim "${!mount}/@ephemeral/$mount.alive" yes
        touch "${!mount}/$mount.appended"
        background append_until_stopped "${!mount}/$mount.appended"
        STEADY_PIDS+=($!)
    done
    await_steady_load
}

await_steady_load() {
    local mount file
    for mount in A B C; do
        file=${!mount}/$mount.appended
        eventually has_lines "$file" $(($(wc -l <"$file") + 3))
    done
}

# No write failed, was lost or was repeated, and no session expired.
assert_load_was_steady() {
    local mount
    await_steady_load
    touch stop
    wait_for "${STEADY_PIDS[@]}"
    settle
    for mount in A B C; do
        seq "$(<$mount.appended.count)" | diff - "$A/$mount.appended"
        assert_equal "$(status_of "${!mount}" session)" "$(<$mount.session)"
        assert_holds "$A/$mount.alive" yes
    done
}
