#!/usr/bin/env bats
# A change or a lock acts on what its path names, although its host has yet to hear of the change
# that another host made before. A local disk says what the outcome must be.
# shellcheck disable=SC2034 # The tables of forms are used by name.

load ../helpers
load trailing

setup_file() {
    cluster_up --netns --mount-options session_timeout=30
}

# Each form runs in a tree of its own.

declare -gA CREATING=(
    [bash]='echo new >"$0"'
    [bash-append]='echo new >>"$0"'
    [dash]='dash -c "echo new >$0"'
    [zsh-append]='zsh -fc "echo new >>$0"'
    [busybox]='busybox sh -c "busybox echo new >$0"'
    [dd-in-place]='printf N | dd of="$0" conv=notrunc status=none'
    [python]='python3 -Sc "with open(\"$0\", \"w\") as file: file.write(\"new\")"'
    [perl-append]='perl -e "open F, q(>>$0) and print F q(new) and close F or die"'
    [truncate]='truncate --size 1 "$0"'
    [touch]='touch "$0"'
    [mv-onto]='mv -T other "$0"'
    [new-neighbour]='echo new >"$0.new"'
    [exclusive-neighbour]='set -C; echo new >"$0.new"'
    [mkdir]='mkdir "$0.new"'
    [ln]='ln -s new "$0.new"'
)

# These may fail for a name that their host has yet to hear of.
declare -gA NEEDING=(
    [cp]='cp -T other "$0"'
    [c-rewrite]='calls open "$0" wronly,trunc write new close >/dev/null'
    [c-edit]='calls open "$0" rdwr seek 1 write N close >/dev/null'
    [truncate-by-path]='perl -e "truncate q($0), 1 or die"'
    [chmod]='chmod 600 "$0"'
    [chown]='chown 65534 "$0"'
    [rm]='rm "$0"'
    [mv-away]='mv -T "$0" moved'
    [rmdir]='rmdir "$(dirname "$0")/empty"'
)

declare -gA OWN_WAYS=(
    [coord-set]='coord set --create "$0" new'
    [coord-set-run]='coord set --create --run "$0" -- printf new'
    [coord-txn]='echo "set --create $0 new" | coord txn'
    [coord-create]='coord create "$0.new" new >/dev/null'
    [coord-rm]='coord rm "$0"'
    [drop-box]='printf new >"$(dirname "$0")/@ephemeral/f.new"'
)

declare -gA ON_A_DISK=(
    [coord-set]='printf new >"$0"'
    [coord-set-run]='printf new >"$0"'
    [coord-txn]='printf new >"$0"'
    [coord-create]='printf new >"$0.new"'
    [coord-rm]='rm "$0"'
    [drop-box]='printf new >"$0.new"'
)

declare -gA READING=(
    [cat]='cat "$0"'
    [sendfile]='busybox cat "$0" | cat'
    [stat]='stat --dereference --format "%a %s" "$0"'
    [exists]='test -e "$0"'
    [ls]='ls "$(dirname "$0")/"'
    [realpath]='realpath --canonicalize-existing --relative-to . "$0"'
)

declare -gA LOCKING=(
    [flock]='flock --nonblock "$0" true'
    [flock-shared]='flock --nonblock --shared "$0" true'
    [redirection]='exec 5>>"$0" && flock --nonblock 5'
    [perl]='perl -e "open F, q(<$0) and flock F, 6 or die"'
    [reopened]='flock --nonblock /dev/stdin true <"$0"'
    [reopened-path]='python3 -Sc "import fcntl, os, sys; fcntl.flock(os.open(f\"/dev/fd/{os.open(sys.argv[1], os.O_PATH)}\", os.O_RDWR), 6)" "$0"'
    [coord]='coord lock --no-wait "$0" -- true'
)

declare -gA RECORD_LOCKING=(
    [fcntl]='calls open "$0" rdwr fcntl setlk wrlck 0 0 >/dev/null'
    [fcntl-shared]='calls open "$0" rdonly fcntl setlk rdlck 0 0 >/dev/null'
    [fcntl-ofd]='calls open "$0" rdonly fcntl ofd-setlk rdlck 0 0 >/dev/null'
)

compare_forms() {
    local first=$1 path=$2 table name
    local -A forms=()
    for table in "${@:3}"; do
        local -n scripts=$table
        for name in "${!scripts[@]}"; do forms[$name]=${scripts[$name]}; done
    done
    mkdir disk expected actual
    for name in "${!forms[@]}"; do
        plant "disk/$name" "$A/$name"
        (cd "disk/$name" && eval "$first")
        start_form "disk/$name" "${ON_A_DISK[$name]:-${forms[$name]}}" "$path" "expected/$name"
    done
    await_forms

    let_b_trail
    for name in "${!forms[@]}"; do (cd "$A/$name" && eval "$first"); done
    for name in "${!forms[@]}"; do start_form "$B/$name" "${forms[$name]}" "$path" "actual/$name"; done
    heal_under_forms

    tree-state disk >expected/tree
    tree-state "$C" >actual/tree
    diff --exclude '*.errors' expected actual || { grep '' actual/*.errors && false; }
}

# as_on_a_disk FIRST PATH TABLE...: A runs the script FIRST, and then B, which has not heard of
# that, uses PATH in each form of the tables.
as_on_a_disk() {
    untraced compare_forms "$@"
}

@test "a change to a file that was removed" {
    as_on_a_disk 'rm f' f CREATING NEEDING
}

@test "to one that was replaced" {
    as_on_a_disk 'mv next f' f CREATING NEEDING
}

@test "to one that was renamed, which spares the file under its new name" {
    as_on_a_disk 'mv f f.bak' f CREATING NEEDING OWN_WAYS
}

@test "to one that a symlink replaced" {
    as_on_a_disk 'ln -sf d/f f' f CREATING NEEDING
}

@test "to one that a directory replaced" {
    as_on_a_disk 'rm f; mkdir f' f CREATING NEEDING
}

@test "to a name that was missing, and now is a file" {
    as_on_a_disk 'echo first >g' g CREATING
}

@test "to a name that was missing, and now is a symlink" {
    as_on_a_disk 'ln -s d/f g' g CREATING
}

@test "through a symlink to a file that was swapped" {
    as_on_a_disk 'ln -sfn next file-link' file-link CREATING NEEDING
}

@test "through a symlink to a directory that was swapped" {
    as_on_a_disk 'ln -sfn e link' link/f CREATING NEEDING OWN_WAYS
}

@test "through a directory that another took the place of" {
    as_on_a_disk 'mv d d.old; mv e d' d/f CREATING NEEDING OWN_WAYS
}

@test "through a symlink whose target's place was taken, further up the path" {
    as_on_a_disk 'mv d d.old; mv e d' link/sub/f CREATING NEEDING
}

@test "through a directory that was renamed away, which changes nothing" {
    as_on_a_disk 'mv d d.old' d/f CREATING NEEDING OWN_WAYS
}

# refuse_locks TABLE HOLDER...: A changes what a path names, and holds the lock of the file that it
# names now. Each form of lock on B must be refused, until A lets go.
refuse_locks() {
    local -n lockers=$1
    local -A paths=([removed]=f [replaced]=f [renamed]=f [symlink]=link/f [directory]=d/sub/f)
    local -A changes=([removed]='rm f; touch f' [replaced]='mv next f' [renamed]='mv f f.old; touch f'
        [symlink]='ln -sfn e link' [directory]='mv d d.old; mv e d')
    local scene name holder holders=()
    mkdir refused
    for scene in "${!paths[@]}"; do plant "$A/$scene"; done
    let_b_trail
    for scene in "${!paths[@]}"; do
        (cd "$A/$scene" && eval "${changes[$scene]}")
        calls open "$A/$scene/${paths[$scene]}" rdwr "${@:2}" pause 3>&- 4>&- &
        holders+=($!)
        eventually is_paused $!
    done
    for scene in "${!paths[@]}"; do
        for name in "${!lockers[@]}"; do
            start_form "$B/$scene" "${lockers[$name]}" "${paths[$scene]}" "refused/$scene-$name"
        done
    done
    heal_under_forms
    for holder in "${holders[@]}"; do finish_calls "$holder"; done
    assert_equal "$(grep -lx succeeded refused/*)" ''
    for scene in "${!paths[@]}"; do
        for name in "${!lockers[@]}"; do
            eventually env --chdir "$B/$scene" bash -c "${lockers[$name]}" "${paths[$scene]}"
        done
    done
}

@test "nobody is granted the flock of a file that its path had ceased to name" {
    untraced refuse_locks LOCKING flock exclusive
}

@test "nor its fcntl lock" {
    untraced refuse_locks RECORD_LOCKING fcntl setlk wrlck 0 0
}

@test "reading may trail, so a known file or a missing name needs no server" {
    echo old >"$A/f"
    let_b_trail
    echo new | tee "$A/f" "$A/g"
    assert_holds "$B/f" old
    is_absent "$B/g"
}

@test "with fresh_reads a read sees a rewrite and a new mode" {
    remount m2 fresh_reads
    as_on_a_disk 'echo a longer value >f; chmod 600 f' f READING
}

@test "a removal" {
    remount m2 fresh_reads
    as_on_a_disk 'rm d/f' d/f READING
}

@test "a new name" {
    remount m2 fresh_reads
    as_on_a_disk 'echo new >d/g' d/g READING
}

@test "and a swapped symlink that leads through a renamed directory" {
    remount m2 fresh_reads
    as_on_a_disk 'mv e/sub moved; ln -sfn moved link' link/f READING
}
