#!/usr/bin/env bats
# An ordinary user's mount beside root's. `make test-unprivileged` runs the other suites on such mounts.
# bats file_tags=root

load ../helpers

setup_file() {
    cluster_up --servers 1 --mounts 1
}

setup() {
    common_setup
    install -d -o nobody point
    install -d -o nobody -g nogroup "$A/own"
    put "$A/config" old
    POINT=$PWD/point
}

teardown() {
    umount --no-canonicalize --lazy "$POINT" 2>/dev/null || :
    common_teardown
    # A daemon ends a little after its unmount, and the next test must not take it for its own.
    eventually eval '! pgrep --uid nobody --runstates RSD --exact coordfs'
}

mount_as_nobody() {
    as_nobody coordfs "$SERVERS" point -o "insecure,root=/${A##*/}${1:+,$1}" 3>&- 4>&-
}

# Prints how each command ends for the user nobody, in directory $1.
try_things() {
    local command
    while read -r command; do
        echo "$command: $(as_nobody env -C "$1" sh -c "$command" 2>&1) $?"
    done <<'END'
cat config private group closed/f
ls closed; cd closed
echo x >config; echo x >>config; echo x >new; echo x >>open
test -w config || test -x config || test -r private || echo none
mkdir d; ln -s a b; rm -f config; mv config own; mv own/roots own/mine/
rm -f sticky/roots; touch sticky/own; mv sticky/own sticky/roots; rm sticky/own
chmod 666 open; chown nobody open; chgrp nogroup open; touch -d @1 open; touch open config
truncate -s 0 config; python3 -c 'import os; os.truncate("config", 0)' 2>/dev/null
./config; ./tool
chgrp root own/mine; chown root own/mine; chmod 700 own/mine; stat -c %a own/mine
chmod 2755 own/foreign; stat -c %a own/foreign
END
}

furnish() {
    install -m 600 /dev/null "$1/private"
    install -m 640 -g nogroup /dev/null "$1/group"
    install -m 666 /dev/null "$1/open"
    install -m 744 /bin/true "$1/tool"
    install -d -m 700 "$1/closed"
    install -d -m 1777 "$1/sticky"
    install -d "$1/own/roots"
    install -d -o nobody -g nogroup "$1/own/mine"
    install -o nobody /dev/null "$1/own/foreign"
    touch "$1"/{closed/f,sticky/roots}
}

@test "owners and modes hold as on a disk" {
    cp -a "$A" disk
    furnish disk
    furnish "$A"
    mount_as_nobody
    try_things disk >expected
    grep -q 'Operation not permitted' expected
    try_things point | diff expected -
}

@test "it is for that user alone, and fusermount3 ends it" {
    mount_as_nobody
    assert_fails_with 'Permission denied' cat point/config
    as_nobody coord lock point/own/lock -- coord create point/own/f mine
    eventually has "$A/own/f" mine
    assert_equal "$(stat --format %U "$A/own/f")" nobody
    as_nobody fusermount3 -u point
    eventually eval '! pgrep --uid nobody --runstates RSD coord'
}

@test "events come from directories that the user may only read, also on a read-only mount" {
    mount_as_nobody ro
    background as_nobody inotifywait --monitor --format '%e %f' --event create,close_write,delete \
        point >events 2>errors
    eventually grep -q established errors
    put "$A/config" new
    eventually has_lines events 1
    rm "$A/config"
    assert_events "$A" 'CLOSE_WRITE,CLOSE config' 'DELETE config'
    assert_fails_with 'Read-only file system' as_nobody touch point/own/f
    assert_fails_with 'Read-only file system' as_nobody coord create point/own/f x
}

@test "the user's next daemon resumes the mount after a crash" {
    mount_as_nobody
    background as_nobody inotifywait --monitor --format '%e %f' --event close_write point >events 2>errors
    eventually grep -q established errors
    daemon=$(pgrep --oldest --uid nobody --runstates RSD --exact coordfs)
    kill -KILL "$daemon"
    eventually has_ended "$daemon"
    put "$A/config" new
    mount_as_nobody
    eventually grep -qx 'CLOSE_WRITE,CLOSE config' events
    assert_equal "$(as_nobody cat point/config)" new
}

# The limit belongs to a user namespace, so the test sets it in one of its own. In there the real
# users are all mapped, and fusermount3 is set-user-id as ever.
@test "where user namespaces are forbidden, it refuses and names the setting" {
    background unshare --user --mount sleep infinity
    local holder=$!
    eventually eval "[[ \$(readlink /proc/$holder/ns/user) != \$(readlink /proc/self/ns/user) ]]"
    echo '0 0 65536' | tee "/proc/$holder"/{u,g}id_map >/dev/null
    run -1 nsenter --target $holder --user --mount --wd="$PWD" sh -c '
        echo 0 >/proc/sys/user/max_user_namespaces
        setpriv --reuid=65534 --regid=65534 --clear-groups coordfs "$0" point -o insecure
        status=$?
        ! findmnt --mountpoint "$PWD/point" && exit $status' "$SERVERS" 3>&- 4>&-
    assert_output --regexp '^coordfs: .*sysctl user.max_user_namespaces'
}
