# coord watch as a renderer: several paths, bursts, retries, and --output.

load coord

setup_file() {
    cluster_up --netns --mount-options session_timeout=2
}

@test "watch takes several paths, on one mount" {
    mkdir "$A/d"
    settle
    start printer watch "$B/f" "$B/d"
    waits printer
    touch "$A/ignored" && echo x >"$A/f"
    eventually has_lines printer.out 1
    echo x >"$A/d/g"
    eventually has printer.out "created $B/f"$'\n'"created $B/d/g"
    run -2 coord watch "$A/f" "$B/f"
    assert_output --partial 'not on the same mount'
}

@test "a burst of changes runs the command once, and changes that never pause do not starve it" {
    start patient watch --settle 1h "$B" -- sh -c 'echo >>patient.runs'
    start burst watch --settle 2 "$B" -- sh -c 'ls "$0" | wc -l >>burst.runs' "$B"
    eventually has burst.runs 0
    eventually has_lines patient.runs 1
    touch "$A"/f{1..50}
    eventually has burst.runs $'0\n50'

    start busy watch --settle 200ms "$B/f1" -- sh -c 'echo >>busy.runs'
    eventually has_lines busy.runs 1
    eventually eval "echo x >>'$A/f1'; has_lines busy.runs 2"
    assert_equal "$(wc -l <patient.runs)" 1
}

@test "a failed command is tried again with growing pauses, until it succeeds" {
    start b watch "$B/f" -- bash -c 'echo $((${EPOCHREALTIME/./} / 1000)) >>runs; (($(wc -l <runs) == 3))'
    eventually has_lines runs 3
    mapfile -t times <runs
    ((times[1] - times[0] >= 999 && times[2] - times[1] >= 1999))
}

@test "the file is replaced only by output that is whole, different and accepted" {
    echo one >"$A/f"
    settle
    mkdir etc
    echo old >etc/real.conf
    chown 65534:65534 etc/real.conf && chmod 640 etc/real.conf
    ln -s etc/real.conf out
    start b watch --settle 0 "$B/f" --output out --then 'cat out >>reloads' \
        --check 'echo "$COORD_OUTPUT" >candidate; ! grep -q bad "$COORD_OUTPUT"' -- \
        sh -c 'text=$(cat "$0"); echo "$text"; echo >>runs; [ "$text" != broken ]' "$B/f"
    eventually has reloads one
    [[ -L out && $(stat -c %u:%g:%a etc/real.conf) == 65534:65534:640 ]]
    [[ $(<candidate) == "$PWD"/etc/.*real.conf ]]
    inode=$(stat -c %i etc/real.conf)

    echo one >"$A/f"
    eventually has_lines runs 2
    echo broken >"$A/f"
    eventually grep -q 'the command fails' b.err
    echo bad >"$A/f"
    eventually grep -q 'the check fails' b.err
    assert_equal "$(stat -c %i etc/real.conf) $(<out)" "$inode one"
    echo two >"$A/f"
    eventually has reloads $'one\ntwo'
    eventually lists etc real.conf
}

@test "a symlink to a file that does not exist yet is followed, and stays" {
    mkdir available enabled
    ln -s ../available/site enabled/site
    ln -s enabled/site out
    start b watch "$B/f" --output out -- echo rendered
    eventually has available/site rendered
    [[ -L out && -L enabled/site ]]
}

@test "--then is repeated until it succeeds, also by the next watch, and then no more" {
    render() {
        coord watch --exit-on-error --timeout 0 "$A" -o out --then 'echo >>tries; test -e mended || exit 9' -- echo x
    }
    run -9 render
    touch mended
    run -1 render
    run -1 render
    assert_equal "$(wc -l <tries)" 2

    rm mended out
    start b watch "$B" --output out --then 'rm mended && touch reloaded' -- echo x
    eventually grep -q 'then fails' b.err
    touch mended
    eventually test -e reloaded
}

@test "output that cannot be stored, or has no end, is reported and changes nothing" {
    run -1 coord watch --exit-on-error "$A" --output missing/out -- echo x
    assert_output --partial 'missing/out: cannot replace it: No such file'
    echo old >out
    run -1 coord watch --exit-on-error "$A" --output out -- yes
    assert_output --partial 'over 64 MiB'
    run -127 coord watch "$A" --output out -- ./missing
    has out old
}

@test "what a generator made of an outage is thrown away, though the outage is over" {
    mkdir "$A/web" && touch "$A/web/a"
    settle
    echo old >out
    start b watch "$B/web" --output out --then 'cat out >>reloads' -- sh -c '
        pause() { touch "$1.awaited"; until [ -e "$1" ]; do sleep 0.02; done; }
        pause cut; ls "$0"; echo end; pause healed' "$B/web"
    eventually test -e cut.awaited
    cluster cut m2
    eventually status_is "$ROOT_B" serving no
    touch cut
    eventually test -e healed.awaited
    cluster heal
    eventually status_is "$ROOT_B" state connected
    touch healed
    eventually has reloads $'a\nend'
}
