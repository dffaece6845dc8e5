# Runs commands on host B while it has yet to hear of what host A has changed. A form is a script
# that gets a path as $0.
# shellcheck shell=bash

declare -ga form_pids=()

# plant DIR... makes the tree that every form starts from.
plant() {
    local dir
    if [[ ! -d seed ]]; then
        mkdir -p seed/{,d/,e/}empty seed/{d,e}/sub
        for dir in f next other {d,e}/{f,sub/f}; do echo "old $dir" >"seed/$dir"; done
        ln -s d seed/link
        ln -s f seed/file-link
    fi
    for dir; do cp -RP seed "$dir"; done
}

# B learns the whole tree, and then hears nothing until the network is healed.
let_b_trail() {
    settle
    tree-state "$B" >/dev/null
    cluster cut m2
}

# start_form DIR SCRIPT PATH RESULT leaves the script's output and success in the local file RESULT.
start_form() {
    { env --chdir "$1" bash -c "$2" "$3" 2>"$4.errors" && echo succeeded || echo failed; } >"$4" 3>&- 4>&- &
    form_pids+=($!)
}

await_forms() {
    wait "${form_pids[@]}"
    form_pids=()
}

forms_have_ended_or_wait() {
    local pid running=0
    for pid in "${form_pids[@]}"; do
        [[ ! -e /proc/$pid ]] || running=$((running + 1))
    done
    (($(grep -lsE 'request_wait_answer|fuse|rename|rwsem' /proc/[0-9]*/wchan | wc -l) >= running))
}

# The wait only sharpens the test: whenever the network heals, the outcome must be the same.
heal_under_forms() {
    within 2 forms_have_ended_or_wait 2>/dev/null || :
    cluster heal m2
    await_forms
    settle
}
