# A real nginx on one mount, in front of real back ends on the others, under constant requests.
# nginx is told not to try a second back end, so every request to a wrong one shows.

load coord

setup_file() {
    cluster_up --mount-options session_timeout=2
}

declare -gA PORT=([b]=8001 [c]=8002 [d]=8003)
WEB=$PROJECT/tests/coord/web.py

# back_end NAME MOUNT
back_end() {
    local address=127.0.0.1:${PORT[$1]}
    start "$1" register "$2/web/$1" "$address" --check "curl -fs --noproxy '*' $address/health" \
        --every 1 --drain 1h -- python3 "$WEB" serve "$1" "${PORT[$1]}"
}

# Whether nginx has one worker left, and that has exactly these back ends.
routes_to() {
    [[ $(curl -fs --noproxy '*' 127.0.0.1:8000/list) == "$*" && $(pgrep -c -P "$(<nginx.pid)") == 1 ]]
}

# Waits until each of these back ends has answered a new request.
answers_come_from() {
    local name seen
    seen=$(wc -l <answers)
    for name; do eventually eval "tail -n +$((seen + 1)) answers | grep -qx '200 $name'"; done
}

setup() {
    common_setup
    cat >generate <<'EOF'
#!/bin/sh -e
cd "$1"
set -- *
echo 'upstream web {'
awk '{ print "server " $0 " max_fails=0;" }' "$@"
echo "} map \$host \$list { default '$*'; }"
EOF
    chmod +x generate
    cat >nginx.conf <<'EOF'
daemon off; pid nginx.pid; events {}
http {
    access_log off; client_body_temp_path tmp; proxy_temp_path tmp;
    fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    include web.conf;
    server {
        listen 127.0.0.1:8000;
        location / { proxy_pass http://web; proxy_next_upstream off; }
        location /list { return 200 $list; }
    }
}
EOF
    touch b.ready c.ready
    back_end b "$B"
    back_end c "$C"
    start renderer watch "$A/web" --output web.conf --then '[ ! -e started ] || kill -HUP "$(cat nginx.pid)"' \
        -- ./generate "$A/web"
    eventually grep -qs "'b c'" web.conf
    background nginx -p "$PWD" -c nginx.conf -e nginx.errors
    eventually routes_to b c
    touch started
    background python3 "$WEB" ask 8000 >answers
    answers_come_from b c
}

@test "a slow start, a graceful stop, a mount's upgrade or restart and an outage of the cluster fail no request" {
    back_end d "$B"
    eventually grep -q 'not listed' d.err
    answers_come_from b c
    is_absent "$B/web/d"
    touch d.ready
    answers_come_from d

    cluster upgrade m1 m2 # Those of nginx and of two back ends. The next step needs both to go on.
    answers_come_from b c d

    signal TERM b
    eventually routes_to c d
    signal TERM b # Ends the drain, which would last an hour.
    ends 143 b
    answers_come_from c d

    daemon=$(cluster pid m3)
    cluster kill -TERM m3
    eventually routes_to d
    eventually test ! -e "/proc/$daemon"
    cluster start m3
    answers_come_from c d

    cluster kill s1 s2 s3
    eventually status_is "$ROOT_A" serving no
    answers_come_from c d
    cluster start
    back_end b "$B"
    answers_come_from b c d
    assert_equal "$(grep -v '^200 [bcd]$' answers)" ''
}

@test "a back end that hangs or is killed leaves the list within its check's time" {
    kill -STOP "$(<b.pid)"
    within 4 is_absent "$A/web/b" # One interval, one timeout, and as much again for a busy machine.
    eventually grep -q "'c'" web.conf
    kill -CONT "$(<b.pid)"
    eventually routes_to b c
    kill -KILL "$(<c.pid)"
    within 2 is_absent "$A/web/c"
    eventually routes_to b
    answers_come_from b
}
