# coord wait, watch and register: names, configuration, membership and gates.

load coord

setup_file() {
    cluster_up
}

@test "wait sees a path appear, parents and all, through a failover" {
    start b wait "$B/x/y/f"
    start c wait "$C/x/y/f"
    start a wait "$A/x/y/f"
    mkdir -p "$A/x/y" "$A/z"
    waits a b c
    kill_leader
    mv "$A/x" "$A/elsewhere"
    sync "$B" "$C"
    waits a b c
    touch "$A/elsewhere/y/f"
    waits a b c
    mv "$A/elsewhere" "$A/x"
    ends 0 a b c
}

@test "wait does not take a file that is still being written for one that exists" {
    start a wait "$A/f"
    start count wait --count 1 "$A"
    mkfifo rest
    background bash -c 'exec >"$0"; echo first; cat rest' "$A/f"
    eventually lists "$A" f
    waits a count
    echo second >rest
    ends 0 a count
}

@test "a gate holds all until it is removed" {
    echo closed >"$A/gate"
    for name in A B C; do start $name wait --gone "${!name}/gate"; done
    echo replaced >"$B/new" && mv "$B/new" "$B/gate"
    waits A B C
    rm "$C/gate"
    ends 0 A B C
}

@test "wait times out, or yields to a signal" {
    run -1 coord wait --timeout 0.1 "$A/f"
    assert_output "coord: $A/f: timed out"
    run -9 coord -E 9 wait --gone --timeout 0 "$A"
    coord wait --timeout 0 "$A"
    start a wait "$A/f"
    waits a
    signal TERM a
    ends 143 a
}

@test "wait counts the children that ls shows" {
    coord wait --empty "$A/d"
    start count wait --count 2 "$B/d"
    start either wait --count 9 --or "$C/d/b" "$C/d"
    mkdir "$A/d"
    touch "$A/d/a" "$A/d/.hidden"
    echo own >"$A/d/@data"
    start empty wait --empty "$C/d"
    waits count either empty
    touch "$A/d/b"
    ends 0 count either
    rm "$A/d/a"
    waits empty
    coord wait --empty --prefix a "$A/d"
    coord wait --count 1 --prefix b "$A/d"
    run -1 coord wait --count 1 --prefix a --timeout 0 "$A/d"
    run -2 coord wait --prefix a "$A/d"
    rm "$A/d/b"
    ends 0 empty
}

@test "wait --changed sees writes, replacements and children" {
    mkdir "$A/d"
    for change in 'echo 1 >f' 'echo 1 >f' 'echo 2 >g && mv g f' 'rm f' 'touch d/child'; do
        [[ $change == touch* ]] && path=d || path=f
        settle
        start b wait --changed "$B/$path"
        waits b
        (cd "$A" && eval "$change")
        ends 0 b
    done
    coord set "$A/d/child" new
    run -0 coord wait --changed --from-version 0 "$A/d/child"
    run -1 coord wait --changed --from-version 1 --timeout 0 "$A/d/child"
}

@test "watch prints each change once, on the writer's mount too" {
    mkdir -p "$A/d/old"
    settle
    start b watch -r "$B/d"
    start a watch -r "$A/d/"
    start flat watch --json "$C/d"
    waits a b flat
    count=0
    while IFS='|' read -r change news; do
        (cd "$A/d" && eval "$change")
        for name in a b; do eventually has_lines $name.out $((count + news)); done
        count=$((count + news))
    done <<'EOF'
echo 1 >f|1
echo 2 >f|1
mkdir -p x/y|2
echo 3 >x/y/g|1
mv x z|6
echo 4 >z/y/g|1
echo own >@data|1
rm f|1
EOF
    expected=('created f' 'changed f' 'created x' 'created x/y' 'created x/y/g' 'removed x/y/g'
        'removed x/y' 'removed x' 'created z' 'created z/y' 'created z/y/g' 'changed z/y/g'
        'created @data' 'removed f')
    assert_equal "$(sed "s|$A/d/||" a.out)" "$(printf '%s\n' "${expected[@]}")"
    assert_equal "$(sed "s|$B/d/||" b.out)" "$(printf '%s\n' "${expected[@]}")"
    eventually grep -qxF "{\"event\":\"removed\",\"path\":\"$C/d/f\"}" flat.out
    run -1 grep /y flat.out
}

# The writer's kernel reports each write() at once, so the watcher looks while the commit arrives.
@test "watch prints a change once even if it looks during the commit" {
    mkdir files
    touch files/{1..1000}
    coord publish files "$A/d"
    start a watch "$A/d"
    waits a
    for name in {1..1000}; do echo new >"$A/d/$name"; done
    mkdir "$A/d/last"
    eventually grep -q last a.out
    assert_equal "$(sort a.out | uniq --repeated)" ''
    has_lines a.out 1001
}

@test "watch follows a path through renames, symlink swaps and a failover" {
    mkdir "$A/v1" "$A/v2"
    echo one >"$A/v1/conf"
    echo two >"$A/v2/conf"
    ln -s v1 "$A/current"
    settle
    start b watch "$B/current/conf" -- sh -c 'cat "$0" || echo missing' "$B/current/conf"
    shows() { eventually has_lines b.out "$1" && assert_equal "$(tail -n +"$1" b.out)" "$2"; }
    shows 1 one
    ln -s v2 "$A/next" && mv -T "$A/next" "$A/current"
    shows 2 two
    echo ignored >"$A/v1/conf"
    sed -i s/two/three/ "$A/v2/conf"
    shows 3 three
    mv "$A/v2" "$A/away"
    shows 4 missing
    waits_after_command b
    kill_leader
    mv "$A/away" "$A/v2"
    shows 5 three
    waits_after_command b
    signal TERM b
    ends 143 b
}

@test "watch runs one command at a time, and once for all that changed meanwhile" {
    start_party b watch "$B"
    enters b
    start last-event wait "$B/f3"
    waits last-event
    for i in 1 2 3; do echo $i >"$A/f$i"; done
    ends 0 last-event
    let_out b
    eventually has_lines log 3
    let_out b
    eventually has_lines log 4
    waits_after_command b
    log_is 'b in' 'b out' 'b in' 'b out'
    touch "$A/f4"
    eventually has_lines log 5
    kill_9 b
}

@test "watch ends at its timeout, or when its command cannot go on" {
    run -1 coord watch --timeout 0.1 "$A"
    run -5 coord watch --timeout 0.1 "$A" -- sh -c 'exit 5'
    run -5 coord watch --exit-on-error "$A" -- sh -c 'exit 5'
    run -127 coord watch "$A" -- ./missing
}

@test "a member is registered exactly while its command runs, through a failover" {
    for name in A B C; do start_party $name register "${!name}/web/$name" "addr-$name"; done
    enters A B C
    kill_leader
    sync "$A" "$B" "$C"
    lists "$A/web" A B C
    has "$A/web/B" addr-B

    let_out A 42
    ends 42 A
    lists "$A/web" B C
    kill_9 B
    eventually lists "$A/web" C
    signal TERM C
    ends 143 C
    lists "$C/web"
}

@test "a registration takes over an earlier one, and nothing else" {
    start_party old register "$A/web" old
    enters old
    start_party new register "$B/web" new
    enters new
    let_out old
    ends 0 old
    settle
    has "$C/web" new

    touch "$A/lasting"
    run -1 coord register "$A/lasting" x -- touch ran
    [[ ! -e ran ]]
    coord register "$A/empty" '' -- test -e "$A/empty"
}
