# What make-sample records of a release's sample, and releases.bats expects to find again.
# shellcheck shell=bash

# The sample's history must outlive the default of seven days.
# shellcheck disable=SC2034
readonly SAMPLE_FLAGS='--history-age 10000d'

# describe MOUNT prints the files and directories, but no ephemeral ones.
describe() (
    cd "$1" || exit
    find checkpointed logged zk/* -printf '%p %y %i %m %U:%G %s %T@ %l\n' | LC_ALL=C sort
    find checkpointed logged zk/* -type f -exec cksum {} + | LC_ALL=C sort
    getfattr --name user.coord.version {checkpointed,logged}/bytes
)

# describe_records MOUNT prints the keys, the quotas and the history. 0.1.0 had none of them.
describe_records() (
    cd "$1" || exit
    coordd key list "$SERVERS" --insecure
    for directory in checkpointed logged; do
        coord quota $directory
        TZ=UTC coord log --recursive --patch $directory
        cat "$directory/@at/$(<$directory/first-zxid)/rewritten"
    done
)

# A backup has no locks, but a data directory does.
describe_locks() {
    coordd locks "$SERVERS" --insecure | sed 's/ age=[^ ]*//'
}
