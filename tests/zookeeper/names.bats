# Names that no file can have, and multis of many operations.

load ../helpers
load zookeeper

setup_file() {
    cluster_up --zk --mounts 2
}

# make_long PATH makes a directory with one node, and sets $LONG and $SHOWN to its two names.
make_long() {
    LONG=dubbo%3A%2F%2F$(printf 'x%.0s' {1..400})
    SHOWN=$(short_form "$LONG")
    zk "create('$1')" "create('$1/$LONG', b'value')"
    settle
}

@test "clients create, list, watch and delete any name that fits in a request" {
    scenario long_names
}

@test "a multi is bounded by its bytes" {
    scenario large_multis
}

@test "a mount reads, writes, watches and removes a long name by its short form" {
    make_long /providers
    record_changes "$ROOT_B/zk/providers"
    assert_lists "$ROOT_A/zk/providers" "$SHOWN"
    assert_holds "$ROOT_A/zk/providers/$SHOWN" value
    assert_equal "$(attribute "$ROOT_A/zk/providers/$SHOWN" name)" "$LONG"
    assert_equal "$(attribute "$ROOT_A/zk/providers" name)" providers
    run -0 scenario hears "cd $ROOT_A/zk/providers; echo new >$SHOWN; rm $SHOWN" \
        'add_watch("/providers", True)'
    assert_output "written /providers/$LONG"$'\n'"deleted /providers/$LONG"
    eventually grep -qx "DELETE $SHOWN" events
}

@test "a client may use a short form, or a name that mounts reserve, as a name of its own" {
    make_long /twins
    run -0 zk "get('/twins/$SHOWN')" "create('/twins/$SHOWN', b'twin')" \
        'create("/twins/@data", b"reserved")' "get('/twins/$LONG')"
    assert_output "error -101"$'\n'"/twins/$SHOWN"$'\n/twins/@data\n'"b'value'"
    settle
    run -0 grep -rh . "$ROOT_A/zk/twins"
    assert_equal "$(sort <<<"$output")" $'reserved\ntwin\nvalue'
}

@test "a shell cannot take the place of a long name, and a rename gives up the long name" {
    make_long /taken
    zk 'create("/other")'
    settle
    assert_fails_with 'Invalid argument' cp "$ROOT_A/zk/taken/$SHOWN" "$ROOT_A/zk/other/"
    run -0 scenario hears "cd $ROOT_A/zk/taken; mv $SHOWN plain" 'add_watch("/taken", True)'
    assert_output "deleted /taken/$LONG"$'\ncreated /taken/plain'
    mv "$ROOT_A/zk/taken/plain" "$ROOT_A/zk/taken/$SHOWN"
    zk_says 'children("/taken")' "['$LONG']"
}

@test "long names outlast a restart of all servers" {
    make_long /lasting
    cluster stop s1 s2 s3
    cluster start
    eventually zk_says 'children("/lasting")' "['$LONG']"
}
