# coord's command line, and the verbs that do not wait.

load coord

setup_file() {
    cluster_up
}

verbs() {
    coord --help | sed -n '/^Verbs:/,/^$/s/^  \(.\{12\}\).*/\1/p'
}

@test "every verb has help with an example, and all its options are in the manual" {
    run -0 coord --version
    assert_output --regexp '^coord [0-9]+\.[0-9]+\.[0-9]+$'
    manual=$(sed 's/\\-/-/g' "$PROJECT/docs/man/coord.1")
    (($(verbs | wc -l) >= 17))
    both=$(coord queue put --help && echo && coord help queue take)
    assert_equal "$(coord queue --help)" "$both"
    assert_equal "$(coord help queue)" "$both"
    verbs | while read -r verb; do
        # shellcheck disable=SC2086 # A verb may be two words.
        help=$(coord $verb --help)
        [[ $help == "usage: coord $verb "*Example:*"coord $verb"* && $manual == *".SS $verb"* ]]
        grep -o -- ' --[a-z][a-z-]*' <<<"${help%Example:*}" | while read -r option; do
            [[ $manual == *"$option"* ]] || fail "$option is not in the manual"
        done
    done
}

@test "bad usage exits 2 with one line" {
    while read -ra words; do
        run -2 coord "${words[@]}"
        assert_equal "${#lines[@]}" 1
    done <<EOF

frobnicate
queue
queue get $A/q
create
create --wat $A/f
create -e --ttl 1 $A/f
create --ttl 0 $A/f
create $A/@sequential/f
set $A/f
set --if-version x $A/f 1
set --if-version 4294967296 $A/f 1
--timeout 1 rm $A/f
wait --timeout
wait --timeout -1 $A/f
wait --timeout nan $A/f
wait --gone --empty $A
wait -E 256 $A/f
lock $A/l
lock $A -- true
lock $A/@status -- true
lock $A/missing/ -- true
lock --slots 0 $A/l -- true
register $A/r -- true
barrier $A/b 0
wait --timeout 1M $A/f
wait --timeout 5x $A/f
set --run $A/f
register $A/r 1 --every 1
register $A/r 1 --check true --every 0
watch --output out $A
watch --then true $A -- true
once $A/o -- true
once --every 1500ms $A/o -- true
queue take --loop $A/q
leader
vote $A/v 2 me maybe
vote $A/v 0 me commit
vote $A/v 2 ../me commit
EOF
    lists "$A"
}

@test "an empty path, as from an unset variable, is bad usage" {
    cd "$A"
    for line in 'create ""' 'create -s ""' 'set "" 1' 'rm ""' 'stat ""' 'tree ""' 'wait --gone ""' \
        'wait --or "" f' 'watch ""' 'register "" 1 true' 'lock "" true' 'elect "" me true' 'leader ""' \
        'barrier "" 1' 'queue put "" 1' 'queue take ""' 'vote "" 1 me commit' "txn <<<'mv f \"\"'"; do
        run -2 bash -c "coord $line"
        assert_output --partial ' is empty'
    done
    lists "$A"
}

@test "a file is not taken for a directory, and the message names the path at fault" {
    coord create "$A/f" kept
    ln -s . "$A/link"
    while read -r path words; do
        # shellcheck disable=SC2086
        run -1 coord -E 9 $words
        assert_output "coord: $path: Not a directory"
    done <<EOF
$A/f/ rm $A/f/
$A/f/ set $A/f/ x
$A/f/ stat $A/f/
$A/link/ rm $A/link/
$A/f/@data set $A/f/@data x
$A/f/@data rm $A/f/@data
$A/f queue put $A/f x
$A/f leader $A/f
$A/f/ wait --or $A/f/ $A/missing
EOF
    lists "$A" f link
    has "$A/link/f" kept
}

@test "off a mount every verb exits 3, and makes nothing" {
    mkdir local
    printf 'state=connected\nsession=1\nserving=yes\n' >local/@status
    while read -ra words; do
        run -3 coord "${words[@]}" <<<'mkdir local/x'
        assert_output --regexp '^coord: (line 1: )?local/x.*: not on a coordfs mount$'
    done <<EOF
create -p local/x/y
set local/x 1
rm local/x
stat local/x
tree local/x
txn
wait --gone local/x
watch local/x
register local/x/y 1 -- true
lock local/x/y -- true
elect local/x me -- true
leader local/x
once --every 1d local/x -- true
register local/x/y 1 --check true
queue take --loop local/x -- true
elect --rejoin local/x me -- true
barrier local/x 1
queue put local/x 1
queue take local/x
vote local/x 1 me commit
EOF
    lists local @status
}

@test "create is exclusive, and stores its data as it is" {
    run -0 coord create "$A/f" 'a b'
    assert_output "$A/f"
    run -1 coord create "$B/f" other
    assert_output "coord: $B/f: File exists"
    run -7 coord create -q -E 7 "$B/f" other
    assert_output ''
    cmp "$B/f" <(printf 'a b')

    head -c 1048576 /dev/urandom >big
    coord create "$A/big" - <big
    run -1 coord set -E 0 "$A/big" - < <(cat big - <<<'')
    assert_output --partial '1 MiB'
    settle
    cmp big "$C/big"

    run -1 coord create "$A/x/"
    run -1 coord create "$A/x/y/z"
    (umask 027 && coord create -p "$A/x/y/z" -5)
    assert_equal "$(stat -c %a "$A/x/y" "$A/x/y/z" | xargs) $(cat "$A/x/y/z")" '750 640 -5'
}

@test "create makes sequential, ephemeral and timed files" {
    cd "$A"
    run -0 coord create -s job- x
    assert_output --regexp '^job-[0-9]{10}$'
    has "$output" x
    run -0 coord create -sp "$B/d/"
    assert_output --regexp "^$B/d/[0-9]{10}\$"

    coord create -e "$C/mine"
    coord create --ttl 0.3 "$C/brief"
    coord create --ttl 600 "$C/lasting"
    coord wait --gone --timeout 20 "$A/brief"
    [[ -e $A/mine ]]
    expire_session "$ROOT_C"
    coord wait --gone --timeout 20 "$A/mine"
    [[ -e $A/lasting ]]
}

@test "set and rm compare versions" {
    run -1 coord set "$A/f" 1
    coord set --create "$A/f" 1
    coord set --if-version 0 "$A/f" 2
    settle
    run -1 coord set --if-version 0 "$B/f" 3
    assert_output "coord: $B/f: its version is not 0"
    run -1 coord rm --if-version 0 "$B/f"
    has "$B/f" 2
    ln -s f "$B/link"
    coord set "$B/link" 4
    coord rm "$B/link"
    coord rm "$B/f" --if-version 2
    lists "$B"

    mkdir -p "$A/d/e"
    coord set "$A/d" own
    has "$A/d/@data" own
    coord set "$A/d/@data" again
    has "$A/d/@data" again
    run -1 coord rm "$A/d"
    coord rm "$A/d/e/"
}

@test "a directory's @data always exists, and removing it clears it" {
    coord set --create "$A/@data" own
    has "$A/@data" own
    run -1 coord rm --if-version 0 "$A/@data"
    coord rm --if-version 1 "$A/@data"
    lists "$A"
    coord txn <<<"check $A/@data version 2"
    for request in "create $A/@data" "mkdir $A/@data" "check $A/@data absent"; do
        run -1 coord txn <<<"$request"
        assert_output "coord: line 1: $A/@data: File exists"
    done
    run -1 coord txn <<<"mv $A/@data $A.moved"
    lists "$A"
}

@test "stat and tree print text and JSON" {
    mkdir "$A/d"
    printf 'one\n"two"\t\xff\x1b é\n' >"$A/d/f"
    echo addr >"$A/d/@ephemeral/web"
    ln -s d/f "$A/link"
    echo again >>"$A/d/f"
    settle

    run -0 coord stat "$B/link"
    assert_line type=file
    assert_line version=1
    assert_line "mzxid=$(attribute "$B/d/f" mzxid)"
    assert_equal "$(coord stat -f children "$B/d")" 2
    coord stat --json "$B/d/web" | jq -e '.size == 5 and .lock == null and (.owner | test("host="))'
    flock "$A/d/f" coord stat --json "$A/d/f" | jq -e '.owner == null and (.lock | test("pid="))'
    run -2 coord stat -f colour "$B/d"
    run -1 coord stat "$B/missing"

    run -0 coord tree "$B"
    assert_output "$B/
  d/
    f = one\\n\"two\"\\t\\xff\\x1b é\\nagain
    web (ephemeral) = addr
  link -> d/f"
    coord tree --json "$B" >tree.json
    assert_equal "$(jq -r .type tree.json | xargs)" 'directory directory file file symlink'
    grep -qF '"data":"one\n\"two\"\t\udcff\u001b é\nagain\n"' tree.json
}

@test "tree shows a small file as it does by itself, and only to those who may read it" {
    coord create --ttl 1h "$A/timed" x
    echo secret >"$A/private"
    chmod 600 "$A/private"
    touch -d '1969-12-31 12:00:00.5' "$A/private"
    run -0 coord tree --json "$A"
    assert_line "$(coord tree --json "$A/timed")"
    assert_line "$(coord tree --json "$A/private")"
    run -0 as_nobody coord tree "$A"
    assert_line '  private'
    assert_line '  timed = x'
}

@test "values and lists of a lock's users are read whole at any length" {
    for size in 0 2047 2048 2049 4096 300000; do
        head -c $size /dev/urandom | base64 -w0 | head -c $size >value
        coord queue put "$A/q" - <value
        coord tree --json "$A/q" | jq -j .data | cmp - value
        coord queue take "$A/q" | cmp - value
    done

    touch "$A/l"
    run -0 bash -c 'for _ in {1..60}; do exec {fd}<"$0" && flock -s $fd; done; coord stat -f lock "$0"' "$A/l"
    ((${#output} > 2048))
    assert_equal "$(grep -o 'pid=' <<<"$output" | wc -l)" 60
}

@test "a transaction applies all of its requests, or none" {
    coord create "$A/a" 1
    coord create "$A/old" 1
    printf 'x\0y' >binary
    cat >requests <<EOF
check $A/a version 0   # as it was read
check $A/new absent
check $A/old exists
set $A/a "two\\twords\\x21\\n"
mkdir $A/d
create $A/d/bytes < binary
create -s $A/d/n- '-e'
set --create '$A/with space' ''
symlink d $A/link
mv $A/a $A/moved
rm --if-version 0 $A/old
EOF
    run -1 coord txn < <(cat requests && echo "check $A/nothing exists")
    assert_output "coord: line 12: $A/nothing: No such file or directory"
    run -1 coord txn < <(tr '\n' '\r' <requests && printf '\r\ncheck %s exists' "$A/nothing")
    assert_output --partial 'line 13:'
    lists "$A" a old

    run -0 coord txn < <(printf '\xef\xbb\xbf\r\n' && sed 's/^/ /; s/$/ \r/' requests)
    assert_line --index 0 "$A/d/bytes"
    assert_line --index 1 --regexp "^$A/d/n-[0-9]{10}\$"
    has "${lines[1]}" -e
    settle
    lists "$B" d link moved 'with space'
    cmp "$B/moved" <(printf 'two\twords!\n')
    cmp "$B/link/bytes" binary
}

@test "a transaction stores quoted words as they were typed" {
    cd "$A"
    coord txn >/dev/null <<'EOF'
#A comment.
create json '{"a":1}' # another
create colour "#ff0000"
create link http://host/#top
create mixed 'it'"'"'s'
create path C:\new
EOF
    assert_equal "$(paste -d ' ' json colour link mixed path)" "{\"a\":1} #ff0000 http://host/#top it's C:\\new"
}

@test "set --run stores a command's whole output, and only if it succeeds" {
    coord set --run "$A/f" -- sh -c 'echo one; (sleep 0.1; echo late) &'
    has "$A/f" $'one\nlate'
    run -3 coord set --run "$A/f" -- sh -c 'echo half; exit 3'
    run -137 coord set --run "$A/f" -- sh -c 'echo half; kill -9 $$'
    run -143 coord set --run "$A/f" -- sh -c 'trap "exit 0" TERM; echo half; kill $PPID; sleep 9 & wait'
    run -127 coord set --run "$A/new" -- ./missing
    run -1 coord set --run "$A/f" -- yes
    assert_output --partial '1 MiB'
    run -1 coord set --run --if-version 7 "$A/f" -- echo other
    has "$A/f" $'one\nlate'
    head -c 1048576 /dev/urandom >big
    coord set "$A/f" --run -- cat <big
    cmp big "$A/f"
    coord set --run "$A/f" -- true
    [[ ! -s $A/f ]]
    lists "$A" f
}

@test "a transaction may mix relative and absolute paths, but not mounts" {
    mkdir -p "$A/x/y"
    cd "$A/x/y"
    printf 'create here\ncreate ../up\ncreate %s/far\n' "$A" | coord txn
    [[ -e here && -e $A/x/up && -e $A/far ]]
    run -2 coord txn <<<"create one"$'\n'"create $B/two"
    assert_output "coord: line 2: $B/two: not on the same mount as the paths before it"
}

@test "a transaction's mistakes name their line, and its limits hold" {
    while IFS='|' read -r request message; do
        run -2 coord txn <<<"mkdir $A/d"$'\n\n'"$request"
        assert_output --partial "coord: line 3: $message"
    done <<EOF
frob x|unknown request 'frob'
set $A/f two words|too many operands
set $A/f "open|missing closing "
set $A/f "\\q"|unknown escape
set $A/f "\\x00"|a word cannot hold
set $A/f < missing|missing: No such file
rm < $A/f|< FILE stands only for
check $A/f version|unknown check
check $A/f fence x|a fence must be
create --parents $A/f|unknown option
create $A/f -e|options come first
create $A/f {"a":1}|a word holds "
create $A/f it's|a word holds '
create $A/f #ff0000|a word starts with #
create $A/f issue #12|a word starts with #
create $A/f "say ""hi"""|text follows a closing "
create $A/f "a":1|text follows a closing "
create $A/f $(printf '\xe2\x80\x9c')a|a word starts with a curly quote
create $A/f a$(printf '\xc2\xa0')|a word holds an invisible character
EOF
    run -2 coord txn < <(seq -f "create $A/f%g" 1025)
    assert_output 'coord: line 1025: a transaction holds at most 1024 requests'
    head -c 1000000 /dev/zero >big
    run -2 coord txn < <(seq -f "create $A/f%g < big" 5)
    assert_output 'coord: line 5: a transaction holds at most 4 MiB'
    lists "$A"
    assert_equal "$(seq -f "create $A/f%g" 1024 | coord txn | wc -l)" 1024
}

@test "another user has that user's permissions" {
    mkdir -m 777 "$A/open"
    mkdir -m 711 "$A/blind"
    mkdir -m 700 "$A/closed"
    echo secret | tee "$A/closed/f" "$A/blind/f" >"$A/f"

    as_nobody coord create "$A/open/f" mine
    assert_equal "$(stat -c %u "$A/open/f")" 65534
    for request in "set $A/f x" "rm $A/f" "create $A/g" "check $A/closed/f exists" "mv $A/f $A/open/g"; do
        run -1 as_nobody coord txn -E 0 <<<"$request"
        assert_output --partial 'Permission denied'
    done
    run -1 as_nobody coord tree "$A"
    refute_output --partial '    f = secret'
    as_nobody coord wait "$A/blind/f"
    run -1 as_nobody coord wait "$A/blind/g"
    assert_output --partial 'Permission denied'

    as_nobody coord lock --slots 1 "$A/open/l" -- coord elect "$A/open/e" me -- \
        coord register "$A/open/r" me -- coord barrier "$A/open/b" 1 -- coord queue put "$A/open/q" x
    assert_equal "$(as_nobody coord queue take "$A/open/q")" x
    as_nobody coord vote "$A/open/v" 1 me commit
}

@test "all verbs work on a bind mount of a subtree, and through a local symlink" {
    mkdir "$A/sub" bound
    unshare --mount bash -ec '
        mount --bind "$0/sub" bound
        coord queue put bound job
        coord queue take bound -- grep -q job
        coord barrier bound 1 -- true
        coord elect bound me -- coord leader bound
        coord wait --timeout 20 --count 1 bound
        coord lock bound/l -- sh -c "echo check bound/l fence \$COORD_FENCE | coord txn"
        coord register bound/r 1 -- coord wait bound/r
        coord vote bound 1 me commit
        coord set bound own
        mount -o remount,bind,ro bound
        coord txn <<<"check bound/l exists"
        coord set bound other 2>&1 | grep Read-only
        coord tree bound' "$A"
    has "$A/sub/@data" own

    ln -s "$A/target" shortcut
    coord set --create shortcut through
    has "$A/target" through
    ln -s loop "$A/loop"
    run -1 coord wait "$A/loop"
    assert_output --partial 'Too many levels of symbolic links'
}

@test "a program named coord-VERB is a recipe, and an installed coord finds its own" {
    mkdir -p prefix/bin prefix/share/coordfs
    cp "$COORD_BIN/coord" prefix/bin
    cp -r "$PROJECT/contrib/recipes" prefix/share/coordfs
    prefix/bin/coord vote "$A/v" 1 me commit

    printf '%s\n' '#!/bin/sh' '# PATH' '#' '# Wait twice' \
        '"$COORD" wait -q "$1" || "$COORD" wait -q "$1" || echo "$@" "$COORD_FAIL_STATUS"' >coord-twice
    chmod +x coord-twice
    PATH=$PWD:$PATH
    run -0 coord twice --timeout 0.1 -E 9 "$A/f" -- --flag
    assert_output "$A/f --flag 9"
    run -0 coord twice --help
    assert_line 'Wait twice.'
}

@test "systemd accepts the example units" {
    for unit in "$PROJECT"/contrib/examples/*.service; do
        sed "s|/usr/bin/coord|$COORD_BIN/coord|" "$unit" >"${unit##*/}"
    done
    run -0 systemd-analyze verify --man=no --recursive-errors=no ./*.service
    assert_output ''
}

@test "bash and zsh complete verbs and options" {
    in_bash() {
        bash -c '. "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            _coord coord "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}"' \
            "$PROJECT/contrib/completions/coord.bash" coord "$@"
    }
    in_zsh() {
        zsh -fc 'setopt extendedglob; words=("$@") CURRENT=$# PREFIX=$@[-1]
            _describe() { echo ${(M)${${(P)2}%%:*}:#$PREFIX*} }; _files() { echo }
            complete() { . $1 }; complete $0' "$PROJECT/contrib/completions/_coord" coord "$@"
    }
    for shell in in_bash in_zsh; do
        assert_equal "$($shell l)" 'lock log leader'
        assert_equal "$($shell q)" 'queue quota'
        assert_equal "$($shell queue '')" 'put take'
        assert_equal "$($shell -q queue take --m)" --max-attempts
        assert_equal "$($shell lock --s)" '--shared --slots'
        assert_equal "$($shell lock '')" ''
    done
}
