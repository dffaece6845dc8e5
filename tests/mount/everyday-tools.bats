#!/usr/bin/env bats
# Ordinary programs work unmodified. Each result is checked from a second mount.

load ../helpers

setup_file() {
    cluster_up
}

make_sample() {
    mkdir -p sample/{empty,a/b}
    seq 30000 >sample/a/b/large
    echo x >sample/a/'with space'
    : >sample/nothing
    install -m 750 /dev/null sample/owned
    ((EUID != 0)) || chown 12:34 sample/owned
    install -m 444 sample/a/b/large sample/read-only
    ln -s a/b/large sample/link
    find sample -exec touch --no-dereference --date=@1500000000 {} +
}

describe() {
    tree-state "$1"
    find "$1" -printf '%P %T@\n' | sort
}

assert_is_sample() {
    settle
    assert_equal "$(describe "$1")" "$(describe sample)"
}

@test "cp -a, diff -r, find and rm -r" {
    make_sample
    cp -a sample "$A/copy"
    assert_is_sample "$B/copy"
    diff -r sample "$B/copy"
    rm -r "$B/copy"
    settle
    assert_lists "$A"
}

@test "mv onto the mount and off it" {
    make_sample
    cp -a sample moving
    mv moving "$A/moved"
    assert_is_sample "$B/moved"
    mv "$B/moved" back
    assert_is_sample back
    assert_lists "$A"
}

@test "rsync -a, whose second run changes nothing" {
    make_sample
    rsync -a sample/ "$A/d/"
    assert_is_sample "$B/d"
    assert_equal "$(rsync -ai sample/ "$B/d/")" ''
    echo more >>sample/a/b/large
    rsync -a --inplace sample/ "$A/d/"
    assert_is_sample "$B/d"
}

@test "tar" {
    make_sample
    tar -c sample | tar -x -C "$A"
    assert_is_sample "$B/sample"
    tar -c -f archive -C "$B" sample
    tar --compare -f archive
}

@test "copy, chmod and move into place, as Ansible does" {
    echo setting >conf
    touch --date=@1500000000 conf
    cp -a conf "$A/.t" && chmod 640 "$A/.t" && mv "$A/.t" "$A/conf"
    settle
    assert_holds "$B/conf" setting
    assert_equal "$(stat -c '%a %Y' "$B/conf")" '640 1500000000'
}

# bats test_tags=root
@test "install and tee" {
    echo x >source
    install -D -m 750 -o 12 source "$A/bin/tool"
    echo one | tee "$A/f" "$A/g"
    echo two | tee -a "$A/f"
    settle
    assert_equal "$(stat -c '%a %u' "$B/bin/tool")" '750 12'
    assert_equal "$(cat "$B"/{bin/tool,f,g})" $'x\none\ntwo\none'
}

@test "sed -i, while a reader sees only old or new" {
    echo a >"$A/conf"
    settle
    background sh -c 'while v=$(cat "$0") && [ "$v" != c ]; do [ "$v" = a ] || [ "$v" = b ] || exit; done
                      [ "$v" = c ]' "$B/conf"
    sh -ec 'for i in $(seq 20); do sed -i y/ab/ba/ "$0"; done; sed -i s/a/c/ "$0"' "$A/conf"
    wait $!
    assert_lists "$B" conf
}

@test "vim, with each backupcopy setting, saves and leaves no stray file" {
    for setting in yes no auto; do
        echo a >"$A/f"
        vim --clean -es -c "set backupcopy=$setting writebackup backupskip= swapfile updatecount=1" \
            -c '%s/a/b/' -c wq "$A/f"
        settle
        assert_holds "$B/f" b
        assert_lists "$B" f
    done
}

@test "git init, commit, gc and fsck" {
    export GIT_CONFIG_GLOBAL=$PWD/gitconfig
    git config --global user.name Test
    git config --global user.email test@example.com
    make_sample
    git init --quiet "$A/repo"
    cp -a sample "$A/repo"
    git -C "$A/repo" add .
    git -C "$A/repo" commit --quiet --message first
    settle
    git -C "$B/repo" fsck --strict
    echo change >>"$B/repo/sample/nothing"
    git -C "$B/repo" commit --quiet --all --message second
    git -C "$B/repo" gc --quiet
    settle
    git -C "$C/repo" fsck --strict
    assert_equal "$(git -C "$C/repo" log --format=%s && git -C "$C/repo" status --short)" $'second\nfirst'
}

@test "tail -f shows each remote append once" {
    echo start >"$A/log"
    settle
    background tail -f "$B/log" >out
    eventually has out start
    echo hi >>"$A/log"
    eventually has out $'start\nhi'
    echo end >>"$A/log"
    eventually has out $'start\nhi\nend'
}

@test "entr runs its command after a remote write, and after a replacement" {
    echo one >"$A/conf"
    settle
    background entr -an cp "$B/conf" seen <<<"$B/conf"
    eventually has seen one
    eventually is_watching $!
    echo two >"$A/conf"
    eventually has seen two
    sed -i s/two/three/ "$A/conf"
    eventually has seen three
}

@test "inotifywait -r follows new directories" {
    record_changes --recursive "$B"
    mkdir "$A/d"
    eventually grep -q "^inotify wd:2 " "/proc/$!/fdinfo/"*
    echo x >"$A/d/f"
    assert_events "$A" 'CREATE,ISDIR d' 'CREATE f' 'CLOSE_WRITE,CLOSE f'
}

@test "busybox cat shows each new version" {
    for lines in 5000 3 3000; do
        seq $lines >"$A/f"
        sync "$B"
        busybox cat "$B/f" | cmp - <(seq $lines)
    done
}

@test "a script and a program run from the mount, and a new version replaces them" {
    for word in one two; do
        printf '#!/bin/sh\necho %s\n' $word >"$A/script"
        chmod +x "$A/script"
        settle
        assert_equal "$("$B/script")" $word
    done
    cp /bin/echo "$A/echo"
    settle
    assert_equal "$("$B/echo" runs)" runs
}

@test "appending, noclobber and read-write redirections in bash, dash, zsh and busybox sh" {
    for shell in bash dash zsh 'busybox sh'; do
        rm -f "$A"/*
        $shell -ec 'cd "$0"; echo one >f; echo two >>f; printf O 1<>f; : >empty
                    { echo job >&3; read -r name <&3; } 3<>@sequential/job-; mv "$name" job
                    set -C; echo new >g; ! (echo again >g) 2>/dev/null' "$A"
        settle
        assert_lists "$B" empty f g job
        assert_equal "$(cat "$B"/*)" $'One\ntwo\nnew\njob'
    done
}
