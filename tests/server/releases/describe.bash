# describe MOUNT prints all that a sample's tree must keep. What its session had may go.
# shellcheck shell=bash

describe() (
    cd "$1" || exit
    find checkpointed logged zk/* -printf '%p %y %i %m %U:%G %s %T@ %l\n' | LC_ALL=C sort
    find checkpointed logged zk/* -type f -exec cksum {} + | LC_ALL=C sort
    getfattr --name user.coord.version {checkpointed,logged}/bytes
)
