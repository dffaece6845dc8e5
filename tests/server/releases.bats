#!/usr/bin/env bats
# What any release has stored opens whole.

load ../helpers
load releases/describe

# for_each_sample COMMAND... has it turn the unpacked sample into cluster/s1, and serves that.
for_each_sample() {
    local sample
    for sample in "$PROJECT"/tests/server/releases/*.tar.xz; do
        mkdir cluster
        tar --extract --file "$sample"
        "$@"
        cluster_up --servers 1 --mounts 1 --serve-flags "$SAMPLE_FLAGS"
        assert_equal "$(describe "$A")" "$(<tree)"
        [[ ! -e records ]] || assert_equal "$(describe_records "$A")" "$(<records)"
        [[ ! -e locks || -e data ]] || assert_equal "$(describe_locks)" "$(<locks)"
        put "$A/logged/@sequential/job-" next
        [[ $(cat "$A"/logged/job-*) == $'job\nnext' ]]
        cluster down
        rm -rf cluster data backup records locks
    done
}

@test "a server starts on the data directory of each release" {
    for_each_sample mv data cluster/s1
}

@test "the backup of each release restores" {
    for_each_sample coordd restore backup --data cluster/s1
}
