# coord register: health checks, draining, and staying listed.

load coord

setup_file() {
    cluster_up
}

@test "a service is listed only while its check passes, and one that hangs has failed" {
    start_party web register "$B/web" addr --every 200ms --check '
        echo >>checks; echo noise; [ ! -e hung ] || { sleep 99 & echo $! >hanger; wait; }; test -e healthy'
    enters web
    eventually has_lines checks 2
    is_absent "$B/web"
    touch healthy
    eventually has "$A/web" addr
    rm healthy
    eventually is_absent "$A/web"
    touch healthy
    eventually has "$A/web" addr
    touch hung
    eventually is_absent "$A/web"
    eventually test -s hanger
    rm hung
    eventually has "$A/web" addr
    eventually has_ended "$(<hanger)"
    let_out web 5
    ends 5 web
    is_absent "$B/web"
    grep -q 'the check hangs' web.err
    [[ ! -s web.out ]]
}

@test "without a command it follows a running service, until a signal" {
    start plain register "$B/plain" addr
    start checked register "$B/checked" addr --check true
    eventually lists "$A" checked plain
    waits plain
    signal TERM plain
    ends 143 plain
    lists "$B" checked
    kill_9 checked
    eventually lists "$A"
}

@test "a stop unlists first, drains, and only then reaches the service" {
    service='trap "ls \"\$0\" >seen; echo stopped >>log; exit 0" TERM; trap "echo reloaded >>log" HUP
        echo up >>log; while :; do sleep 0.02; done'
    start quick register "$B/web" addr -- sh -c "$service" "$B"
    eventually has log up
    signal TERM quick
    ends 0 quick
    [[ -e seen && ! -s seen ]]

    rm log
    start slow register "$B/web" addr --drain 500ms -- sh -c "$service" "$B"
    eventually has log up
    signal HUP slow
    eventually has log $'up\nreloaded'
    has "$B/web" addr
    began=$(now_ms)
    signal TERM slow
    ends 0 slow
    (($(now_ms) - began >= 500))

    rm log
    start endless register "$B/web" addr --drain 1h -- sh -c "$service" "$B"
    eventually has log up
    signal TERM endless
    eventually is_absent "$B/web"
    log_is up
    signal TERM endless
    ends 0 endless
}

@test "a service is listed again after a failed second start, an rm, or its helper's death" {
    start_party web register "$B/d/web" first
    enters web
    for mount in "$B" "$C"; do
        run -1 coord register "$mount/d/web" second -- false
        eventually has "$A/d/web" first
    done
    mv "$A/d" "$A/old"
    eventually has "$A/d/web" first
    rm "$A/d/web"
    eventually has "$A/d/web" first
    helper=$(pgrep -P "${PID[web]}" -x coord)
    kill -KILL "$helper"
    eventually eval "pgrep -P ${PID[web]} -x coord | grep -qvx $helper"
    rm -f "$A/d/web"
    eventually has "$A/d/web" first
}

@test "a service is listed again after its mount has crashed, or has ended and come back" {
    start_party web register "$B/web" addr
    enters web
    for signal in KILL TERM; do
        owner=$(attribute "$B/web" owner)
        daemon=$(cluster pid m2)
        cluster kill "-$signal" m2
        eventually has_ended "$daemon"
        cluster start m2
        eventually eval "attribute '$A/web' owner 2>/dev/null | grep -qvF '$owner'"
        has "$A/web" addr
    done
}

@test "with a check too, a path that cannot be listed is refused before the service starts" {
    touch "$A/lasting"
    mkdir "$A/directory"
    for name in lasting directory lasting/below; do
        run -1 coord register "$A/$name" x --check true -- touch ran
    done
    run -1 as_nobody coord register "$A/web" x --check true -- true
    assert_output --partial 'Permission denied'
    [[ ! -e ran ]]
}

@test "a service is listed again after its cluster is restored from a backup" {
    admin backup saved
    start_party web register "$B/web" addr
    enters web
    owner=$(attribute "$B/web" owner)
    cluster stop s1 s2 s3
    for host in s1 s2 s3; do
        rm -r "${CLUSTER_DIR:?}/$host"
        coordd restore saved --data "$CLUSTER_DIR/$host"
    done
    cluster start
    eventually eval "attribute '$A/web' owner 2>/dev/null | grep -qvF '$owner'"
    has "$A/web" addr
}
