# Machines that boot Debian's systemd: containers, each with a throw-away overlay on $DEBIAN_ROOT,
# its own namespaces and its own cgroup. They share a bridge in the suite's private network.
# shellcheck shell=bash

MACHINES=(one two three)
SUBNET=198.18.0

nspawn_of() {
    pgrep --parent "$(<"$BATS_FILE_TMPDIR/$1.pid")"
}

# on MACHINE COMMAND...
on() {
    local init
    init=$(pgrep --parent "$(nspawn_of "$1")" --exact systemd) &&
        timeout 60 nsenter --target "$init" --all env --ignore-environment PATH=/usr/sbin:/usr/bin "${@:2}"
}

# on_all COMMAND...
on_all() {
    local machine
    for machine in "${MACHINES[@]}"; do on "$machine" "$@" || return; done
}

root_of() {
    echo "$BATS_FILE_TMPDIR/$1/root"
}

# make_machine NAME NUMBER
make_machine() {
    local home=$BATS_FILE_TMPDIR/$1
    mkdir -p "$home"/{upper,work,root}
    mount -t overlay -o "lowerdir=$DEBIAN_ROOT,upperdir=$home/upper,workdir=$home/work" overlay "$home/root"
    echo "$1" >"$home/root/etc/hostname"
    : >"$home/root/etc/machine-id"
    ip netns add "$1"
    ip link add "$1" up master switch type veth peer eth0 netns "$1"
    ip -netns "$1" address add "$SUBNET.$2/24" dev eth0
    ip -netns "$1" link set eth0 up
    ip -netns "$1" link set lo up
}

make_machines() {
    local n
    CGROUP=$(findmnt --types cgroup2 --first-only --noheadings --output TARGET)$(sed -n 's/^0:://p' /proc/self/cgroup)
    CGROUP=$(mktemp --directory "$CGROUP/coordfs.XXXX")
    export CGROUP
    ip link add switch up type bridge
    for n in "${!MACHINES[@]}"; do
        make_machine "${MACHINES[n]}" $((n + 1))
        echo "$SUBNET.$((n + 1)) ${MACHINES[n]}" >>"$BATS_FILE_TMPDIR/hosts"
    done
    for n in "${MACHINES[@]}"; do cp "$BATS_FILE_TMPDIR/hosts" "$(root_of "$n")/etc/hosts"; done
}

# systemd-nspawn sees the machine's cgroup as the only hierarchy, so it writes to no other.
power_on() {
    mkdir -p "$CGROUP/$1"
    (
        echo "$BASHPID" >"$CGROUP/$1/cgroup.procs"
        exec unshare --cgroup --pid --fork --mount-proc \
            sh -c 'mount -t cgroup2 cgroup2 /sys/fs/cgroup && exec "$@"' - \
            systemd-nspawn --boot --directory "$(root_of "$1")" --machine "$1" --register no --keep-unit \
            --network-namespace-path "/run/netns/$1" --bind /dev/fuse --console read-only \
            --link-journal no --resolv-conf off --timezone off
    ) </dev/null &>>"$BATS_FILE_TMPDIR/$1.console" 3>&- 4>&- &
    echo $! >"$BATS_FILE_TMPDIR/$1.pid"
    disown
}

has_booted() {
    on "$1" systemctl --quiet is-active multi-user.target 2>/dev/null
}

is_off() {
    [[ ! -e $BATS_FILE_TMPDIR/$1.pid ]] || has_ended "$(<"$BATS_FILE_TMPDIR/$1.pid")"
}

# boot MACHINE... starts those that are off, and waits until they have booted.
boot() {
    local machine
    for machine; do ! is_off "$machine" || power_on "$machine"; done
    for machine; do eventually has_booted "$machine"; done
}

# An orderly shutdown. The wait is shorter than the 90 s that systemd gives a unit that hangs.
power_off() {
    local machine
    for machine; do is_off "$machine" || kill -TERM "$(nspawn_of "$machine")"; done
    for machine; do eventually is_off "$machine"; done
}

remove_machines() {
    local machine
    echo 1 >"$CGROUP/cgroup.kill"
    eventually grep -qx 'populated 0' "$CGROUP/cgroup.events"
    find "$CGROUP" -depth -type d -delete
    for machine in "${MACHINES[@]}"; do umount "$(root_of "$machine")"; done
}
