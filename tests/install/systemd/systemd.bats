#!/usr/bin/env bats
# The package on three machines that boot systemd, deployed as docs/operations.md says.
# `make test-install` runs this.

: "${PATIENCE_SECONDS:=45}"

load ../../helpers
load machines

install_package() {
    cp "$PACKAGE" "$(root_of "$1")/root/coordfs.deb"
    on "$1" dpkg --install /root/coordfs.deb
}

# copy_keys MACHINE
copy_keys() {
    cp -rp "$BATS_FILE_TMPDIR"/keys/{server,client} "$(root_of "$1")/etc/coordfs"
    on "$1" chown -R coordfs /etc/coordfs/server
}

# configure MACHINE ID takes the config file from the manual.
configure() {
    awk '/^```ini/ { inside = 1; next } inside && /^```/ { exit } inside' "$PROJECT/docs/operations.md" |
        sed "s/^id = 1/id = $2/" >"$(root_of "$1")/etc/coordfs/coordfs.conf"
}

setup_file() {
    export DEBIAN_ROOT=$BUILD/debian
    PACKAGE=$BUILD/$(coordd --version | sed 's/coordd /coordfs_/')_$(dpkg --print-architecture).deb
    export PACKAGE
    make_machines
    boot "${MACHINES[@]}"
    coordd keygen "$BATS_FILE_TMPDIR/keys"
    for n in "${!MACHINES[@]}"; do
        install_package "${MACHINES[n]}"
        copy_keys "${MACHINES[n]}"
        configure "${MACHINES[n]}" $((n + 1))
    done
    on_all systemctl enable --now coordd
    eventually on one coordd status
    on_all systemctl enable --now coordfs@coord
}

setup() {
    common_setup
    boot "${MACHINES[@]}"
    on_all systemctl start coordd
    eventually on one coordd status
    on_all systemctl start coordfs@coord
    eventually on_all sync /coord/@status
    FILE=/coord/t$BATS_TEST_NUMBER
}

teardown() {
    [[ ${BATS_TEST_COMPLETED:-} ]] || journalctl --root "$(root_of one)" --lines 25 -o short-monotonic --no-pager
}

teardown_file() {
    remove_machines
}

# property MACHINE UNIT NAME
property() {
    on "$1" systemctl show --value --property "$3" "$2"
}

property_is() {
    [[ $(property "$1" "$2" "$3") == "$4" ]]
}

# write_on MACHINE FILE TEXT
write_on() {
    on "$1" cp /dev/stdin "$2" <<<"$3"
}

# reads MACHINE FILE TEXT
reads() {
    [[ $(on "$1" cat "$2" 2>&1) == "$3" ]]
}

session_of() {
    on "$1" grep ^session= /coord/@status
}

assert_has_ended() {
    run -0 on two coordd sessions
    refute_output --partial "$1 "
}

# has_logged MACHINE UNIT REGEX, since it booted.
has_logged() {
    on "$1" journalctl --boot --unit "$2" --output cat | grep -E "$3"
}

kill_main_process() {
    on "$1" systemctl kill --kill-whom main --signal KILL "$2"
}

# The unit `holder` holds the lock of $FILE.
hold_lock_on() {
    on "$1" systemd-run --collect --unit holder flock "$FILE" sleep infinity
    eventually eval '! on two flock --nonblock "$FILE" true'
}

# The unit `user`, on `one`. It is slow to stop, so an unmount that did not wait would overtake it.
enable_service_that_needs_the_mount() {
    cat >"$(root_of one)/etc/systemd/system/user.service" <<END
[Unit]
Wants=coordfs@coord.service
After=coordfs@coord.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=sh -c 'echo started >>$FILE'
ExecStop=sh -c 'sleep 1 && echo stopped >>$FILE'
[Install]
WantedBy=multi-user.target
END
    on one systemctl enable --now user
}

has_no_process() {
    on "$1" sh -c '! pgrep --list-name "$0"' "$2"
}

# Not even root can write or lock beneath the mount point.
assert_unmounted() {
    run -1 on "$1" findmnt /coord
    assert_fails_with 'not permitted' on "$1" flock /coord/lock true
}

@test "the servers run as their own user and report their roles, and every machine mounts" {
    write_on one "$FILE" hello
    eventually reads three "$FILE" hello
    assert_equal "$(on one ps --format user= -C coordd)" coordfs
    eventually eval '[[ $(on_all systemctl show --value --property StatusText coordd | sort | xargs) == "follower follower leader" ]]'
    on_all systemctl is-system-running --wait
}

@test "a reload takes renewed keys, in the same process" {
    pid=$(property one coordd MainPID)
    coordd keygen "$BATS_FILE_TMPDIR/keys" --renew
    copy_keys one
    on one systemctl reload coordd
    eventually has_logged one coordd 'reloaded the keys'
    assert_equal "$(property one coordd MainPID)" "$pid"
    eventually on one coordd status
}

@test "an upgrade restarts nothing, and a rolling restart costs no session" {
    write_on one "/coord/@ephemeral/${FILE##*/}" alive
    session=$(session_of one)
    for machine in "${MACHINES[@]}"; do
        pid=$(property "$machine" coordd MainPID)
        install_package "$machine"
        assert_equal "$(property "$machine" coordd MainPID)" "$pid"
        on "$machine" systemctl restart coordd
        eventually on "$machine" coordd status
        refute property_is "$machine" coordd MainPID "$pid"
    done
    on_all sync /coord
    reads two "$FILE" alive
    assert_equal "$(session_of one)" "$session"
}

@test "a killed server is started again, and one with bad settings is not" {
    kill_main_process one coordd
    eventually property_is one coordd NRestarts 1
    eventually on one coordd status
    echo -e '[server]\nquorum = 2' >>"$(root_of one)/etc/coordfs/coordfs.conf"
    run ! on one systemctl restart coordd
    configure one 1
    eventually has_logged one coordd "no setting 'quorum'"
    assert_equal "$(property one coordd SubState)" failed
}

@test "after kill -9 of its daemon the mount comes back, and its lock holders have been stopped" {
    write_on one "$FILE" kept
    hold_lock_on one
    kill_main_process one coordfs@coord
    eventually property_is one holder ActiveState inactive
    eventually property_is one coordfs@coord NRestarts 1
    eventually reads one "$FILE" kept
    assert_equal "$(on one grep -c ' /coord ' /proc/self/mountinfo)" 1
    eventually eval '(($(on one pgrep --count "^coord(fs|-)") == 4))' # The daemon and its children.
}

# Prometheus, on `one`, finds its targets in $FILE. Within the test only inotify can tell it of them.
start_prometheus() {
    cp "$(command -v prometheus)" "$(root_of one)/root"
    write_on one /root/prometheus.yml "scrape_configs:
- {job_name: web, scrape_interval: 1h, file_sd_configs: [{files: [$FILE/*.json], refresh_interval: 1h}]}"
    on one systemd-run --collect --unit prometheus --working-directory /root \
        /root/prometheus --config.file prometheus.yml --web.listen-address 127.0.0.1:9090
}

prometheus_has_target() {
    [[ $(ip netns exec one curl -fs --noproxy '*' 127.0.0.1:9090/api/v1/targets |
        jq --raw-output '.data.activeTargets[].labels.instance') == "$1" ]]
}

# A container on `one`, made as runc makes one. Of the mount it has only $FILE, at /srv. It copies
# the targets to /root/seen at each event.
start_container() {
    write_on one /root/container "set -e
mount --bind / /mnt
mount --bind -o ro $FILE /mnt/srv
mount -t proc proc /mnt/proc
cd /mnt
pivot_root . mnt
umount --lazy /mnt
exec coord watch /srv -- cp /srv/web.json /root/seen"
    on one systemd-run --collect --unit container unshare --mount --pid --fork --kill-child sh /root/container
}

# set_target PORT, on another machine.
set_target() {
    write_on two "$FILE/web.json" "[{\"targets\": [\"127.0.0.1:$1\"]}]"
}

assert_both_follow() {
    eventually prometheus_has_target "127.0.0.1:$1"
    eventually on one grep -qs ":$1" /root/seen
}

# Gives the machine the package under a higher version, and runs the manual's command for an upgrade.
upgrade_as_the_manual_says() {
    dpkg-deb --raw-extract "$PACKAGE" next
    sed -i '/^Version:/s/$/+next/' next/DEBIAN/control
    dpkg-deb --build -Znone next "$(root_of "$1")/root"
    on "$1" env --chdir /root sh -c "$(awk '/^## Upgrade/ { found = 1 }
        found && /^```sh/ { inside = 1; next } inside && /^```/ { exit } inside' "$PROJECT/docs/operations.md")"
}

runs_installed() {
    on one test "/proc/$(property one "$1" MainPID)/exe" -ef "/usr/bin/${1%@*}"
}

@test "Prometheus and a container follow changes across a package upgrade, a reload and a crash" {
    on two mkdir "$FILE"
    set_target 1
    on one sync /coord
    start_prometheus
    start_container
    assert_both_follow 1

    daemon=$(property one coordfs@coord MainPID)
    session=$(session_of one)
    upgrade_as_the_manual_says one
    runs_installed coordd
    runs_installed coordfs@coord
    set_target 2
    assert_both_follow 2
    install_package one
    refute runs_installed coordfs@coord
    on one systemctl reload coordfs@coord
    runs_installed coordfs@coord
    assert_equal "$(property one coordfs@coord MainPID) $(session_of one)" "$daemon $session"

    on one kill -STOP "$daemon" # So that only its successor can tell of the next change.
    set_target 3
    kill_main_process one coordfs@coord
    assert_both_follow 3
    set_target 4
    assert_both_follow 4
    on one systemctl stop prometheus
    on one systemctl kill --signal KILL container
}

@test "stopping leaves no process, mount or session, even while the mount is in use" {
    session=$(session_of one)
    hold_lock_on one
    on one systemctl stop coordfs@coord coordd
    has_no_process one 'coord|flock'
    assert_unmounted one
    assert_has_ended "$session"
    assert_equal "$(on one systemctl show --value --property Result coordd coordfs@coord | xargs)" 'success success'
}

@test "stopping just after a crash leaves no dead mount" {
    on one sh -c 'systemctl kill --kill-whom main --signal KILL coordfs@coord && systemctl stop coordfs@coord'
    eventually has_no_process one '^coord(fs|-)'
    assert_unmounted one
}

@test "the service leaves alone a mount that was made by hand" {
    on one systemctl stop coordfs@coord
    on one coordfs /etc/coordfs/coordfs.conf /coord 3>&- 4>&-
    run ! on one systemctl start coordfs@coord
    on one systemctl stop coordfs@coord
    write_on one "$FILE" kept
    on one umount /coord
}

@test "a service that needs the mount has it from its start to its stop, across a reboot" {
    enable_service_that_needs_the_mount
    session=$(session_of one)
    power_off one
    assert_has_ended "$session"
    boot one
    on one systemctl disable --now user
    eventually reads two "$FILE" $'started\nstopped\nstarted\nstopped'
}

@test "a boot with the servers down finishes, and mounts once they are back" {
    enable_service_that_needs_the_mount
    write_on one "$FILE.other" kept
    power_off "${MACHINES[@]}"
    boot one
    assert_unmounted one
    eventually has_logged one coordfs@coord 'cannot reach the cluster'
    [[ $(property one multi-user.target After) != *coordfs@* ]]
    boot two
    eventually reads one "$FILE.other" kept
    on one systemctl disable --now user
}

# assert_mount_unit_works: coord.mount, however it was defined, stands in for the service on `one`.
assert_mount_unit_works() {
    write_on one "$FILE" kept
    on one systemctl disable --now coordfs@coord
    power_off "${MACHINES[@]}"
    boot one
    eventually property_is one coord.mount ActiveState failed
    assert_unmounted one
    boot two three
    power_off one
    boot one
    eventually reads one "$FILE" kept
    hold_lock_on one
    on one kill -KILL "$(on one pgrep --exact coordfs)"
    eventually property_is one holder ActiveState inactive
    on one systemctl restart coord.mount
    reads one "$FILE" kept
    session=$(session_of one)
    on one systemctl stop coord.mount
    has_no_process one '^coord(fs|-)'
    assert_unmounted one
    assert_has_ended "$session"
    on one systemctl enable coordfs@coord
}

@test "the manual's fstab line mounts at boot, and lets a boot with the servers down finish" {
    grep '^/etc/.* fuse.coordfs ' "$PROJECT/docs/operations.md" >"$(root_of one)/etc/fstab"
    assert_mount_unit_works
    on one sh -c ': >/etc/fstab && systemctl daemon-reload'
}

@test "so does the example mount unit" {
    on one cp /usr/share/doc/coordfs/examples/coord.mount /etc/systemd/system
    on one systemctl enable coord.mount
    assert_mount_unit_works
    on one sh -c 'systemctl disable coord.mount && rm /etc/systemd/system/coord.mount && systemctl daemon-reload'
}

@test "a backup that root restores is served by the unit's user, and running mounts follow" {
    write_on one "$FILE" saved
    on one coordd backup /root/coord.db
    write_on one "$FILE" later
    on_all systemctl stop coordd
    on_all mv -T /var/lib/coordd /var/lib/coordd.old
    on one coordd restore /root/coord.db --data /var/lib/coordd
    on_all systemctl start coordd
    eventually on one coordd status
    eventually reads two "$FILE" saved
}

@test "purging stops both units and leaves only keys and data; the settings as shipped then work" {
    on one dpkg --purge coordfs
    has_no_process one coord
    assert_unmounted one
    assert_equal "$(on one find /etc/systemd -name 'coord*')" ''
    assert_equal "$(property one coordd LoadState)" not-found
    on one test -e /var/lib/coordd/tree.db
    on one rm -r /var/lib/coordd
    install_package one
    on one systemctl enable --now coordd coordfs@coord
    on one coordd status
    write_on one "$FILE" alone
}
