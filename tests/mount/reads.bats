#!/usr/bin/env bats
# Readers keep their version, see changes in commit order, and never go back.

load ../helpers

setup_file() {
    cluster_up
}

@test "a reader keeps its version and its size, also after a seek to 0" {
    printf abcdef >"$A/f"
    settle
    start_calls open "$B/f" rdonly read 2 pause size read 100 seek 0 read 100 size
    printf 0123456789 >"$A/f"
    settle
    assert_holds "$B/f" 0123456789
    finish_calls $!
    assert_holds said $'ab\n6\ncdef\nabcdef\n6'
}

@test "it keeps its size although it has also looked at the file by name" {
    printf abcdef >"$A/f"
    drain_events "$B"
    start_calls open "$B/f" rdonly stat "$B/f" pause size stat "$B/f"
    printf 0123456789 >"$A/f"
    settle
    finish_calls $!
    assert_holds said $'6\n6\n10'
}

@test "a reader goes on into data appended to its version" {
    printf one >"$A/f"
    settle
    start_calls open "$B/f" rdonly read 100 pause read 100
    printf two >>"$A/f"
    settle
    finish_calls $!
    assert_holds said $'one\ntwo'
}

@test "after a file grows elsewhere, its size and every read are the new ones" {
    echo a >"$A/f"
    eventually has "$B/f" a
    seq 999 >"$A/f"
    sync "$B"
    assert_equal "$(cksum <"$B/f") $(busybox cat "$B/f" | cksum)" "$(seq 999 | cksum) $(seq 999 | cksum)"
    assert_equal "$(stat -c %s "$B/f")" 3888
    echo x >>"$A/f"
    sync "$B"
    assert_equal "$(stat -c %s "$B/f")" 3890
}

@test "sync makes a mount see all that was committed, a name it had found missing too" {
    bash -ec 'for i in {1..100}; do
                  [[ ! -e $1/f$i ]]
                  echo $i >"$0/f$i"
                  sync "$1"
                  [[ $(<"$1/f$i") == $i ]]
              done' "$A" "$B"
}

@test "changes are seen in commit order" {
    mkdir "$A/d" "$A/e"
    echo 0 | tee "$A/d/first" "$A/e/second"
    settle
    background bash -c 'while ((${second:-0} < 300)); do
                            read -r second <"$0/e/second" && read -r first <"$0/d/first" || exit
                            ((first >= second)) || exit
                        done' "$B"
    bash -c 'for i in {1..300}; do echo $i >"$0/d/first"; echo $i >"$0/e/second"; done' "$A"
    wait $!
}

@test "a file that is replaced by renames is never missing" {
    echo 0 >"$A/conf"
    settle
    background bash -c 'while ((${value:-0} < 100)); do read -r value <"$0" || exit; done' "$B/conf"
    bash -c 'for i in {1..100}; do echo $i >"$0.new"; mv "$0.new" "$0"; done' "$A/conf"
    wait $!
}

@test "a mount whose server dies moves on, and never goes back" {
    echo 0 >"$A/f"
    settle
    background bash -c 'while ((${last:-0} < 300)); do
                            read -r value <"$0" && ((value >= ${last:-0})) && last=$value || exit
                        done' "$B/f"
    background bash -c 'for i in {1..300}; do echo $i >"$0"; done' "$A/f"
    cluster kill "$(server_of "$B")"
    wait_for "${BACKGROUND_PIDS[@]}"
}

@test "a mount leaves a server that has frozen" {
    cluster kill -STOP "$(server_of "$B")"
    put "$A/f" new
    eventually has "$B/f" new
}

@test "a scan of a directory has the next files and directories read ahead, and they stay current" {
    mkdir -p tree/{a..h}.d
    for name in {a..h}; do seq 200 | tee "tree/$name" >"tree/$name.d/f"; done
    coord publish tree "$A/tree"
    sync "$B"
    cat "$B"/tree/{a..c} >/dev/null
    ls "$B"/tree/{a..c}.d >/dev/null
    seq 300 | tee tree/g >"$A/tree/g"
    touch {tree,"$A/tree"}/g.d/new
    sync "$B"
    cluster kill -STOP s1 s2 s3
    assert_equal "$(cd "$B/tree" && timeout 5 cksum ./? && timeout 5 ls ./*.d)" "$(cd tree && cksum ./? && ls ./*.d)"
}
