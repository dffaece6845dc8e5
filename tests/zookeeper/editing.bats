# A client's node stays its application's when it is edited from a shell.

load ../helpers
load zookeeper

setup_file() {
    cluster_up --zk --mounts 2
}

setup() {
    common_setup
    NODE=/t$BATS_TEST_NUMBER/config
    FILE=$ROOT_A/zk$NODE
    zk "create('${NODE%/*}')"
}

# The node has been written to a few times, so that its version is above that of any new file.
make_node() {
    zk 'auth("ann:secret")' "create('$NODE', b'0', ${1:-[(31, 'auth', ''), (1, 'world', 'anyone')]})" \
        "put('$NODE', b'1')" "put('$NODE', b'2')" "put('$NODE', b'ttl=20\n')"
    settle
}

make_long_node() {
    NODE+=$(printf 'é%.0s' {1..200})
    make_node
    FILE=$(echo "$FILE"*)
}

# keeps_node SCRIPT: the script changes 20 to 30 in $F, whose node then has the same ACL.
keeps_node() {
    F=$FILE scenario edited "$NODE" "$1"
    settle
    assert_holds "${FILE/#$ROOT_A/$ROOT_B}" ttl=20
}

# Vim makes no backup of a file in /tmp unless it is told to.
VIM='vim -Nesu NONE -i NONE -c "set backupskip=" -c s/20/30/ -c wq "$F"'

@test "programs that rename a new file over the node keep it" {
    make_node
    keeps_node 'sed -i s/20/30/ "$F"'
    keeps_node 'perl -pi -e s/20/30/ "$F"'
    keeps_node '(umask 077; echo ttl=30 >"$F.new"); mv "$F.new" "$F"'
    keeps_node 'echo ttl=30 >new; rsync -I new "$F"'
    keeps_node "echo ttl=30 >$A/outside; mv $A/outside \"\$F\""
}

@test "programs that first rename the node to a backup keep it" {
    make_node
    keeps_node "$VIM"
    keeps_node 'sed -i.bak s/20/30/ "$F"'
    keeps_node 'echo ttl=30 >new; cp -b new "$F"'
}

@test "mv from another filesystem, which first removes the node, keeps it" {
    make_node
    keeps_node 'echo ttl=30 >new; mv new "$F"'
    keeps_node '(umask 077; echo ttl=30 >new); chown nobody new; mv new "$F"'
}

@test "an ephemeral stays its session's" {
    background scenario holds "$NODE"
    eventually has "$FILE" ttl=20
    keeps_node 'sed -i s/20/30/ "$F"'
    keeps_node "$VIM"
    kill -- "-$!"
    eventually is_absent "$FILE"
}

@test "a node that only its application may read stays closed" {
    make_node "[(31, 'auth', '')]"
    keeps_node 'echo ttl=30 >"$F.new"; mv "$F.new" "$F"'
    keeps_node "$VIM"
    assert_fails_with 'Permission denied' as_nobody cat "$FILE"
}

@test "a node with a long name keeps that too" {
    make_long_node
    keeps_node 'sed -i s/20/30/ "$F"'
    keeps_node "$VIM"
    keeps_node 'echo ttl=30 >new; mv new "$F"'
}

@test "a large value that is renamed over a node reads whole on another host" {
    make_node
    seq 100000 | tee new >"$FILE.new"
    settle
    cmp new "$ROOT_B/zk$NODE.new"
    mv "$FILE.new" "$FILE"
    cmp new "$FILE"
    settle
    cmp new "$ROOT_B/zk$NODE"
    assert_equal "$(attribute "$ROOT_B/zk$NODE" version)" 4
}

@test "a file that is made after rm is the shell's own" {
    make_node
    rm "$FILE"
    (umask 077 && put "$FILE" secret)
    run -0 zk 'sync()' 'auth("ann:secret")' "get('$NODE')"
    assert_output 'error -102'
}

@test "a file stays a file when a client empties it" {
    make_node
    zk 'auth("ann:secret")' "put('$NODE', b'')" "put('$NODE', None)"
    settle
    put "$FILE" again
    zk_says "get('$NODE')" "b'again\\n'"
}
