#!/usr/bin/env bats
# Changes made anywhere raise ordinary inotify events on every mount.

load ../helpers

setup_file() {
    cluster_up
}

@test "create, write, rename and delete are reported on the other mounts, once each and in order" {
    EVENTS=b record_changes "$B"
    EVENTS=c record_changes "$C"
    echo x >"$A/f"
    mv "$A/f" "$A/g"
    rm "$A/g"
    expected=('CREATE f' 'CLOSE_WRITE,CLOSE f' 'MOVED_FROM f' 'MOVED_TO g' 'DELETE g')
    EVENTS=b assert_events "$A" "${expected[@]}"
    EVENTS=c assert_events "$A" "${expected[@]}"
}

@test "a rewrite, an append and a truncation each raise MODIFY and CLOSE_WRITE" {
    echo x >"$A/f"
    drain_events "$B"
    record_events --event modify,close_write,create "$B"
    echo y >"$A/f"
    eventually has_lines events 2
    echo z >>"$A/f"
    eventually has_lines events 4
    truncate -s 1 "$A/f"
    pair=('MODIFY f' 'CLOSE_WRITE,CLOSE f')
    assert_events "$A" "${pair[@]}" "${pair[@]}" "${pair[@]}"
}

# bats test_tags=root
@test "chmod and chown raise ATTRIB, and no write" {
    echo x >"$A/f"
    drain_events "$B"
    record_events --event attrib,modify,close_write,create "$B"
    chmod 600 "$A/f"
    eventually has_lines events 1
    chown 1 "$A/f"
    assert_events "$A" 'ATTRIB f' 'ATTRIB f'
}

@test "directories and symlinks are reported as what they are" {
    record_changes "$B"
    mkdir "$A/d"
    ln -s d "$A/link"
    mv "$A/d" "$A/e"
    rmdir "$A/e"
    rm "$A/link"
    assert_events "$A" 'CREATE,ISDIR d' 'CREATE link' 'MOVED_FROM,ISDIR d' 'MOVED_TO,ISDIR e' \
        'DELETE,ISDIR e' 'DELETE link'
}

@test "a move between directories is a pair with one cookie" {
    mkdir "$A/d" "$A/e"
    echo x >"$A/d/f"
    drain_events "$B"
    record_events --recursive --event move --format '%c %e %f' "$B"
    mv "$A/d/f" "$A/e/g"
    eventually has_lines events 2
    read -r cookie _ <events
    assert_holds events "$cookie MOVED_FROM f"$'\n'"$cookie MOVED_TO g"
}

@test "a move into or out of a watched directory gives its half" {
    mkdir "$A/watched" "$A/other"
    echo x >"$A/other/f"
    drain_events "$B"
    record_changes "$B/watched"
    mv "$A/other/f" "$A/watched/f"
    mv "$A/watched/f" "$A/other/g"
    assert_events "$A/watched" 'MOVED_TO f' 'MOVED_FROM f'
}

@test "a watch on a file or directory itself gets its writes and DELETE_SELF" {
    echo x >"$A/f"
    mkdir "$A/d"
    drain_events "$B"
    record_events --event close_write,delete_self --format '%e %w' "$B/f" "$B/d"
    echo y >"$A/f"
    eventually has_lines events 1
    rm "$A/f"
    rmdir "$A/d"
    eventually has_lines events 3
    assert_holds events "CLOSE_WRITE,CLOSE $B/f"$'\n'"DELETE_SELF $B/f"$'\n'"DELETE_SELF $B/d/"
}

@test "a watched file that a rename replaces gets DELETE_SELF" {
    echo old >"$A/f"
    drain_events "$B"
    record_events --event delete_self --format %e "$B/f"
    echo new >"$A/g"
    mv "$A/g" "$A/f"
    eventually has events DELETE_SELF
}

@test "three hundred changes in three directories come in commit order" {
    mkdir "$A"/{0,1,2}
    drain_events "$B"
    record_events --recursive --event create "$B"
    bash -c 'for i in {1..300}; do echo >"$0/$((i % 3))/$i"; done' "$A"
    assert_events "$A" 'CREATE '{1..300}
}

@test "a creation is reported once on the writer's own mount, through a box too" {
    record_events --event create "$A"
    echo x >"$A/f"
    echo x >"$A/@ephemeral/e"
    claim "$A/c" x
    sync "$B"
    eventually has_lines events 3
    mkdir "$B/marker"
    eventually grep -q marker events
    assert_equal "$(sort events)" "$(printf '%s\n' 'CREATE c' 'CREATE e' 'CREATE f' 'CREATE,ISDIR marker')"
}

@test "a change of @data raises events for that name" {
    record_changes "$B"
    echo x >"$A/@data"
    eventually grep -qx 'CLOSE_WRITE,CLOSE @data' events
    rm "$A/@data"
    eventually grep -qx 'DELETE @data' events
}

# Keeps in a local file what it last read after an event.
look_after_each() {
    inotifywait --monitor --event "$1" "$2" 2>"$3.errors" | while read -r _; do
        cat "$2/f" >"$3" 2>/dev/null || :
    done
}

@test "whoever looks after an event sees the last write, on the writer's mount too" {
    for event in modify close_write; do
        background look_after_each $event "$A" a.$event
        background look_after_each $event "$B" b.$event
        eventually grep -qs established a.$event.errors
        eventually grep -qs established b.$event.errors
    done
    for round in {1..10}; do
        sh -c 'echo early >"$0"; { echo $1; /bin/true; } >"$0"' "$A/f" "$round"
        for seen in {a,b}.{modify,close_write}; do eventually has "$seen" "$round"; done
    done
}

@test "whoever looks too early at a new, empty file hears when it is published" {
    record_events --event modify "$A"
    for name in alone rivalled; do
        start_calls open "$A/$name" rdonly,creat pause close
        assert_fails_with 'No such file' cat "$A/$name"
        [[ $name == alone ]] || flock "$B/$name" true
        finish_calls $!
        eventually grep -qx "MODIFY $name" events
        assert_holds "$A/$name" ''
    done
}

# bats test_tags=root
@test "a watch survives the kernel dropping its caches" {
    mkdir -p "$A/d/e"
    drain_events "$B"
    record_changes "$B/d/e"
    mount -o remount --internal-only "$ROOT_B"
    touch "$A/d/e/f"
    assert_events "$A/d/e" 'CREATE f' 'CLOSE_WRITE,CLOSE f'
}

# bats test_tags=root
@test "a watcher in a container, on a bind mount of a subtree, gets events" {
    mkdir inside
    background unshare --mount --pid --fork sh -c \
        'mount --bind "$0" inside && exec inotifywait --event create --format %f inside' "$B" >events 2>errors
    eventually grep -q established errors
    touch "$A/f"
    wait $!
    assert_holds events f
}

@test "events go on across a leader failover, none lost and none repeated" {
    record_events --event create "$B"
    background bash -c 'for i in {1..300}; do echo >"$0/$i"; done' "$A"
    eventually has_lines events 10
    kill_leader
    wait $!
    assert_events "$A" 'CREATE '{1..300}
}
