# Jobs that work under a lock in the ways that real programs do, and bystanders that hold none.
# Each takes the lock file as $1 and its own name as $2, and ends up running `./worker NAME`.
# shellcheck shell=bash

# A worker ignores SIGTERM, and appends the time to NAME.times until it is killed.
write_worker() {
    mkfifo --mode=666 never
    chmod 777 .
    cat >worker <<'END'
#!/bin/bash
trap '' TERM
echo $$ >>"$1.pids"
while :; do echo "$EPOCHREALTIME" >>"$1.times"; read -rt 0.05 <>never; done
END
    chmod 755 worker
}

job_flock_closing_the_descriptor() {
    exec flock --close "$1" ./worker "$2"
}

job_shell_whose_locker_has_exited() {
    exec 9>"$1"
    flock 9
    ./worker "$2" 9>&-
}

job_orphan_with_the_descriptor() {
    exec 9>"$1"
    flock 9
    setsid --fork ./worker "$2"
}

job_python_child_in_a_new_session() {
    exec python3 -Sc 'import fcntl, subprocess, sys
lock = open(sys.argv[1], "a")
fcntl.flock(lock, fcntl.LOCK_EX)
subprocess.run(["./worker", sys.argv[2]], start_new_session=True)' "$@"
}

job_python_child_of_a_thread() {
    exec python3 -Sc 'import fcntl, subprocess, sys, threading
def work() -> None:
    lock = open(sys.argv[1], "a")
    fcntl.flock(lock, fcntl.LOCK_SH)
    subprocess.run(["./worker", sys.argv[2]])
threading.Thread(target=work).start()' "$@"
}

job_perl_grandchild() {
    exec perl -e 'open my $lock, ">>", $ARGV[0] or die; flock $lock, 2 or die;
                  system "timeout", "99", "./worker", $ARGV[1]' "$@"
}

job_daemon_under_coord_lock() {
    exec coord lock "$1" -- sh -c 'perl -MPOSIX -e "fork and exit; setsid;
        POSIX::close \$_ for 3..99; exec qw(./worker $0)"; exec sleep 600' "$2"
}

job_another_user() {
    exec flock --close "$1" setpriv --reuid=65534 --regid=65534 --clear-groups \
        sh -c 'setsid ./worker "$0" & wait' "$2"
}

job_daemon_started_by_the_sigterm() {
    exec flock --close "$1" bash -c 'trap "setsid --fork ./worker $0; exit" TERM
                                     ./worker "$0" & wait' "$2"
}

job_c_program_that_keeps_forking() {
    exec flock --close "$1" fork-hopper "$2.times"
}

# The receiver is older than the open file, and no descendant of the locker, which exits.
job_receiver_of_the_descriptor() {
    exec python3 -Sc 'import fcntl, os, socket, sys, time
ours, theirs = socket.socketpair()
if os.fork() == 0:
    os.set_inheritable(socket.recv_fds(theirs, 1, 1)[1][0], True)
    os.execv("./worker", ["worker", sys.argv[2]])
time.sleep(0.3)
lock = os.open(sys.argv[1], os.O_RDONLY | os.O_CREAT)
fcntl.flock(lock, fcntl.LOCK_EX)
socket.send_fds(ours, [b"."], [lock])' "$@"
}

job_fcntl_process_lock() {
    exec python3 -Sc 'import fcntl, subprocess, sys
lock = open(sys.argv[1], "a")
fcntl.lockf(lock, fcntl.LOCK_EX)
subprocess.run(["./worker", sys.argv[2]], start_new_session=True)' "$@"
}

# The locker exits, and leaves the lock to a child.
job_fcntl_open_file_lock() {
    exec python3 -Sc 'import fcntl, os, struct, subprocess, sys
lock = os.open(sys.argv[1], os.O_RDWR | os.O_CREAT)
fcntl.fcntl(lock, fcntl.F_OFD_SETLKW, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
subprocess.Popen(["./worker", sys.argv[2]], pass_fds=[lock])' "$@"
}

# succeed JOB FILE takes the kind of lock that the job took, and prints when it was granted.
succeed() {
    if [[ $1 == job_fcntl_* ]]; then
        timeout 20 python3 -Sc 'import fcntl, sys, time
fcntl.lockf(lock := open(sys.argv[1], "a"), fcntl.LOCK_EX)
print(f"{time.time():.6f}")' "$2"
    else
        flock -w 20 "$2" bash -c 'echo $EPOCHREALTIME'
    fi
}

# It shares the descriptor through which its child holds a POSIX lock.
bystander_parent_of_a_process_lock() {
    exec 9<"$1"
    python3 -Sc 'import fcntl, os, sys
fcntl.lockf(9, fcntl.LOCK_SH)
os.execvp("sleep", ["sleep", "600"])' &
    eventually is_in_lock_queue "$1" $!
    exec ./worker "$2"
}

bystander_reading() {
    exec ./worker "$2" 9<"$1"
}

bystander_with_o_path() {
    exec python3 -Sc 'import os, sys
os.set_inheritable(os.open(sys.argv[1], os.O_PATH), True)
os.execv("./worker", ["worker", sys.argv[2]])' "$@"
}

bystander_orphan_whose_opener_has_exited() {
    setsid --fork ./worker "$2" 9<"$1"
}

bystander_that_has_unlocked() {
    exec 9<"$1"
    flock --shared 9
    sleep 0.2
    flock --unlock 9
    exec ./worker "$2"
}

# It opened and locked the file, but left the lock to a child and opened the file again.
bystander_that_has_handed_the_lock_on() {
    exec 9<"$1"
    flock --shared 9
    sleep 600 &
    sleep 0.2
    exec 9<&-
    exec ./worker "$2" 9<"$1"
}

# Another process may take the pid first. tests/run gives the suite a pid namespace of its own.
bystander_with_the_pid_of_a_locker() {
    local locker=0
    until [[ $! == "$locker" ]]; do
        exec 9<"$1"
        flock --shared 9 &
        locker=$!
        wait $locker
        sleep 600 &
        exec 9<&-
        echo $((locker - 1)) >/proc/sys/kernel/ns_last_pid
        { ((BASHPID != locker)) || exec ./worker "$2" 9<"$1"; } &
    done
}

# A shared lock cannot pass a waiter, so this one lets the others lock first.
bystander_waiting_for_the_lock() {
    local other
    for other in "${BYSTANDERS[@]}"; do
        [[ $other == "$2" ]] || eventually test -s "$other.times"
    done
    flock "$1" true &
    exec ./worker "$2"
}

# Only root can become another user, or choose the next pid.
((EUID == 0)) || unset -f job_another_user bystander_with_the_pid_of_a_locker
