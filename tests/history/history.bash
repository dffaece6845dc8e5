# What the history's suites share.
# shellcheck shell=bash

load ../helpers

# Prints the present zxid, as the mount that holds a directory (by default $A) sees it.
now() {
    readlink "${1:-$A}/@at/now"
}

# describe DIR prints each name below it with its type, mode, owner, link target and checksum.
describe() {
    (
        cd "$1" || exit
        find . -mindepth 1 -printf '%p %y %m %U:%G %l\n' | sort
        find . -type f -exec cksum {} + | sort -k 3
    )
}

assert_same_tree() {
    local first second
    first=$(describe "$1")
    second=$(describe "$2")
    assert_equal "$first" "$second"
}

# changes ARG... prints the kind and the path's last name for each line of `coord log`.
changes() {
    coord log "$@" | awk '{ sub(".*/", "", $4); printf "%s%s:%s", (NR > 1 ? " " : ""), $3, $4 }'
}
