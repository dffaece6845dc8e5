#!/usr/bin/env bats
# coord publish, coord revert and coord rm -r: each is one commit, or nothing.

load history

setup_file() {
    cluster_up
}

# make_release DIR NUMBER: twenty files that hold the number, and one that is named after it.
make_release() {
    local name
    mkdir -p "$1/sub"
    for name in {a..j} sub/{a..j} "only-$2"; do echo "$2" >"$1/$name"; done
}

# Prints how many commits the changes at and below a path since a zxid took.
commits_since() {
    coord log -r "$1" | awk -v since="$2" '$2 > since { print $2 }' | sort -u | wc -l
}

@test "publish writes what differs, removes what is extra, and leaves ephemerals alone" {
    mkdir -p conf/{to-file,gone,held}
    touch conf/{same,changed,to-directory,to-file/f,gone/f,mode}
    ln -s old conf/link
    coord publish conf "$A/new/app"
    assert_same_tree "$A/new/app" conf
    claim "$B/new/app/held/@ephemeral/alive" yes

    rm -r conf/{to-directory,to-file,gone,held,link}
    mkdir conf/to-directory
    echo new | tee conf/{changed,to-file,to-directory/f}
    ln -s new conf/link
    chmod 600 conf/mode
    before=$(now)
    run -0 coord publish --dry-run conf "$A/new/app"
    assert_equal "${output//"$A/new/app/"/}" "$(printf '%s\n' 'write changed' 'remove gone/f' \
        'remove gone' 'remove link' 'create link' 'chmod mode' 'remove to-directory' \
        'create to-directory' 'create to-directory/f' 'remove to-file/f' 'remove to-file' \
        'create to-file')"
    assert_equal "$(commits_since "$A" "$before")" 0

    coord publish conf "$C/new/app"
    coord publish conf "$A/new/app/held/.."
    assert_equal "$(commits_since "$A" "$before")" 1
    assert_equal "$(attribute "$A/new/app/same" version)" 0
    rm "$A/new/app/held/alive"
    rmdir "$A/new/app/held"
    assert_same_tree "$A/new/app" conf
}

@test "a publish that fails changes nothing, and names the cause" {
    make_release one 1
    coord publish one "$A/app"
    claim "$A/app/@ephemeral/only-2" yes
    before=$(now)
    make_release two 2
    assert_refuses 'app/only-2: an ephemeral is in the way' coord publish two "$A/app"
    rm "$A/app/only-2"
    mkfifo two/sub/pipe
    assert_refuses 'two/sub/pipe: only files, directories and symlinks' coord publish two "$A/app"
    rm two/sub/pipe
    truncate -s 2M two/large
    assert_refuses 'two/large: a value holds at most 1 MiB' coord publish two "$A/app"
    truncate -s 1M two/large two/large{1..64}
    assert_refuses 'two: one commit takes at most 20,000 files and 64 MiB' coord publish two "$A/app"
    rm two/large*
    assert_refuses 'missing: No such file' coord publish missing "$A/app"
    assert_refuses 'Not a directory' coord publish two "$A/app/a"
    install -m 755 "$COORD_BIN/coord" .
    assert_refuses 'app/a: Permission denied' as_nobody ./coord publish two "$A/app"
    assert_equal "$(commits_since "$A" "$before")" 0
}

@test "an ordinary user publishes read-only files again and again" {
    install -m 755 "$COORD_BIN/coord" .
    chmod 777 "$A"
    for release in 1 2; do
        make_release $release $release
        chmod -R a-w $release
        chown -R 65534:65534 $release
        as_nobody ./coord publish $release "$A/app"
        assert_same_tree "$A/app" $release
    done
}

@test "two publishers that both make the directory above theirs leave each other's alone" {
    make_release conf 1
    ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 background strace -o trace -P "$PWD/conf/a" \
        -e inject=read:signal=STOP:when=1 coord publish conf "$A/new/one"
    eventually grep -qs 'stopped by SIGSTOP' trace
    coord publish conf "$A/new/two"
    kill -CONT -- "-$!"
    wait_for $!
    assert_lists "$A/new" one two
}

publish_in_a_loop() {
    while [[ ! -e stop ]]; do
        for release in "${@:2}"; do coord publish "$release" "$1"; done
    done
}

# Reads until it has seen the release change that often, and fails on a mix.
read_releases() {
    local seen last='' switches=0
    while ((switches < $2)); do
        seen=$(cd -P "$1/@at/now" && cat -- ? sub/* only-* | uniq -c | xargs echo only-*)
        [[ $seen == "only-${seen: -1} 21 ${seen: -1}" ]] || fail "a mix: $seen"
        [[ $seen == "$last" ]] || ((++switches))
        last=$seen
    done
}

@test "readers on other hosts never see a mix through @at/now while releases go out in a loop" {
    for release in 1 2 3; do make_release $release $release; done
    coord publish 1 "$A/app"
    settle
    background publish_in_a_loop "$A/app" 1 2
    first=$!
    background publish_in_a_loop "$B/app" 3
    second=$!
    background read_releases "$B/app" "${SWITCHES:-20}"
    read_releases "$C/app" "${SWITCHES:-20}"
    wait_for $!
    touch stop
    wait_for $first $second
}

@test "revert brings back a removed tree, with its owners and the directories above it" {
    mkdir -m 750 "$A/above"
    make_release "$A/above/config" 1
    chown 7:8 "$A/above/config/a"
    chmod 4711 "$A/above/config/a"
    chmod g+s "$A/above"
    cp -a "$A" copy
    good=$(now)
    rm -rf "$A/above"
    assert_refuses 'did not exist then' coord revert "$B/above" --to "$(now)"
    removed=$(now)
    assert_equal "$(coord revert --dry-run "$B/above/config/b" --to "$good" | xargs)" \
        "create $B/above create $B/above/config create $B/above/config/b"
    coord revert "$B/above/config" --to "$good"
    assert_same_tree "$B" copy
    assert_equal "$(commits_since "$B" "$removed")" 1

    put "$B/above/config/b" bad
    put "$B/above/config/c" later
    coord revert "$C/above/config/b" --to "$good"
    assert_holds "$C/above/config/b" 1
    assert_holds "$C/above/config/c" later
}

@test "rm -r removes a tree in one commit, which watchers hear of" {
    make_release "$A/old" 1
    settle
    record_changes "$B/old/sub"
    before=$(now)
    assert_refuses 'not empty' coord rm "$A/old"
    for dots in . sub/.. sub/../; do
        assert_refuses "does not remove '.' or '..'" coord rm -r "$A/old/$dots"
    done
    coord rm -r "$A/old"
    assert_equal "$(commits_since "$A" "$before")" 1
    eventually is_absent "$B/old"
    eventually grep -q 'DELETE j' events
}

@test "a release that is larger than one transaction is still one commit" {
    files=${RELEASE_FILES:-1200} bytes=${RELEASE_BYTES:-$((6 << 20))}
    for release in 1 2; do
        mkdir $release
        head -c "$bytes" /dev/urandom | split -a 4 -b $(((bytes + files - 1) / files)) - $release/
    done
    epoch=$(($(now) >> 32))
    coord publish 1 "$A/app"
    first=$(now)
    coord publish 2 "$A/app"
    diff -r "$A/app" 2
    coord publish 2 "$A/app"
    coord revert "$B/app" --to "$first"
    diff -r "$B/app" 1
    assert_equal "$(getfattr --absolute-names -n user.coord.mzxid "$B"/app/* | grep ^user | uniq | wc -l)" 1
    coord rm -r "$C/app"
    [[ ! ${RELEASE_FILES:-} ]] || assert_equal $(($(now) >> 32)) $epoch
}
