# with_clock OFFSET COMMAND... runs a command whose wall clock is off by +1d, -3d or the like.
# shellcheck shell=bash

with_clock() {
    FAKETIME=$1 LD_PRELOAD='/usr/$LIB/faketime/libfaketime.so.1' \
        ASAN_OPTIONS=${ASAN_OPTIONS:-}:verify_asan_link_order=0 "${@:2}"
}
