/* The guard as an ordinary user, on a local file. No daemon answers its questions there, so this is
 * also how it fares when the daemon freezes just after a grant. */
#include "fs/guard/guard.h"
#include "fs/host/child.h"
#include "fs/host/proc.h"
#include "lib/base.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOBODY = 65534, PATIENCE_MS = 20000, LONG_MS = 3600000, JOBS_MAX = 8 };

#define EVENTUALLY(condition)                                                \
    for (int64_t give_up_ms = clock_now_ms() + PATIENCE_MS; !(condition);) { \
        assert_true(clock_now_ms() < give_up_ms);                            \
        usleep(2000);                                                        \
    }

static struct guard *guard;
struct guard *predecessor; /* What execve would have discarded. Not a leak. */
static struct stat file;
static char file_path[64];
static int64_t began_ms;
static pid_t jobs[JOBS_MAX];
static unsigned job_count;

/* Starts a shell script in a session of its own, and not as our child, which would be spared.
 * Returns the pid that the script prints when it is ready. $0 is the file. */
static pid_t start(const char *script)
{
    const char *argv[] = {"setsid", "--fork", "bash", "-c", script, file_path, NULL};
    char said[16] = "";
    int output;

    assert_true(g_spawn_async_with_pipes(NULL, (char **)argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL,
                                         NULL, NULL, &output, NULL, NULL));
    assert_true(read(output, said, sizeof said - 1) > 0);
    close(output);
    pid_t pid = (pid_t)strtol(said, NULL, 10);
    assert_true(pid > 1 && getsid(pid) > 1);
    jobs[job_count++] = getsid(pid);
    return pid;
}

static bool is_alive(pid_t pid)
{
    struct proc_text status;

    return proc_read(pid, "status", &status) && !strstr(status.text, "\nState:\tZ");
}

static pid_t child_of(pid_t pid)
{
    g_autoptr(GArray) children = proc_list_children(pid);

    assert_int_equal(children->len, 1);
    return g_array_index(children, pid_t, 0);
}

static uint32_t add(enum guard_kind kind, pid_t locker)
{
    static uint64_t open_files;

    return guard_add_lock(guard, &(struct guard_lock){kind, locker, "/lock", locker, began_ms,
                                                      ++open_files, file.st_ino});
}

/* Like a daemon, it looks only when the socket says so. */
static void await_news(void)
{
    assert_int_equal(poll(&(struct pollfd){guard_socket(guard), POLLIN, 0}, 1, PATIENCE_MS), 1);
    assert_true(guard_receive(guard));
}

static void await_holder(uint32_t row, pid_t pid)
{
    while (guard_live_holder(guard, row) != pid)
        await_news();
}

static void lose(uint32_t row)
{
    guard_mark_lost(guard, row);
    while (guard_is_stopping(guard))
        await_news();
    guard_remove_lock(guard, row);
}

static void a_process_lock_stops_its_family_and_no_other_sharer(void **state)
{
    pid_t locker =
        start("exec 9<$0; (trap '' TERM; sleep 99 & echo $BASHPID; wait) & exec sleep 99");
    pid_t child = child_of(locker), sharer = getsid(locker);

    (void)state;
    lose(add(GUARD_PROCESS, locker));
    EVENTUALLY(!is_alive(locker) && !is_alive(child));
    assert_true(is_alive(sharer));
}

static void only_the_lost_lock_is_ended(void **state)
{
    pid_t loser = start("exec 9<$0; echo $$; exec sleep 99");
    pid_t keeper = start("exec 9<$0; echo $$; exec sleep 99");
    uint32_t kept = add(GUARD_OPEN_FILE, keeper);

    (void)state;
    lose(add(GUARD_OPEN_FILE, loser));
    EVENTUALLY(!is_alive(loser));
    assert_true(is_alive(keeper));
    guard_remove_lock(guard, kept);
}

static void the_named_holder_is_alive_and_older_readers_are_spared(void **state)
{
    pid_t reader = start("exec 9<$0; echo $$; exec sleep 99");

    (void)state;
    began_ms = clock_now_ms() + 20; /* Times of birth are known to a tick. */
    EVENTUALLY(clock_now_ms() > began_ms);
    pid_t locker = start("exec 9<$0; sleep 99 & echo $$; wait"), heir = child_of(locker);
    uint32_t row = add(GUARD_OPEN_FILE, locker);
    await_holder(row, locker);
    kill(locker, SIGKILL);
    await_holder(row, heir);
    lose(row);
    EVENTUALLY(!is_alive(heir));
    assert_true(is_alive(reader));
}

static void sigkill_follows_although_the_lease_is_renewed(void **state)
{
    pid_t locker = start("(trap '' TERM; echo $BASHPID; exec sleep 99) & wait");
    pid_t parent = getsid(locker);
    uint32_t row = add(GUARD_PROCESS, parent);

    (void)state;
    await_holder(row, parent);
    int64_t kill_ms = clock_now_ms() + 500;
    guard_renew(guard, kill_ms + 500, 8000);
    assert_false(guard_has_time(guard, clock_now_ms()));
    guard_remove_lock(guard, add(GUARD_PROCESS, parent)); /* Wakes the guard: no lease shrinks. */
    EVENTUALLY(!is_alive(parent));
    guard_remove_lock(guard, row);
    guard_renew(guard, clock_now_ms() + LONG_MS, 8000);
    assert_true((is_alive(locker) && !guard_may_unlock(guard)) || clock_now_ms() >= kill_ms);
    while (!guard_may_unlock(guard))
        await_news();
    EVENTUALLY(!is_alive(locker));
}

static void the_daemon_and_pid_1_are_spared_and_so_are_orphans(void **state)
{
    pid_t orphan = start("echo $$; exec sleep 99");

    (void)state;
    lose(add(GUARD_PROCESS, 1));
    lose(add(GUARD_PROCESS, getpid()));
    lose(add(GUARD_PROCESS, guard_hand_over(guard).pid));
    assert_true(guard_receive(guard) && is_alive(orphan));
}

static void an_adopted_guard_keeps_its_rows(void **state)
{
    pid_t locker = start("echo $$; exec sleep 99");
    uint32_t row = add(GUARD_PROCESS, locker), freed = add(GUARD_PROCESS, locker);
    struct guard_handover handover = guard_hand_over(guard);
    int newer = memfd_create("newer", MFD_CLOEXEC);

    (void)state;
    assert_int_equal(write(newer, &(uint32_t){UINT32_MAX}, 4), 4);
    assert_null(guard_adopt(newer, handover.socket, handover.pid));
    guard_remove_lock(guard, freed);
    predecessor = guard;
    guard = guard_adopt(handover.table_fd, handover.socket, handover.pid);
    assert_int_equal(add(GUARD_PROCESS, locker), freed);
    guard_remove_lock(guard, freed);
    await_holder(row, locker);
    guard_finish(guard);
    EVENTUALLY(!is_alive(locker));
    guard_remove_lock(guard, row);
}

static int set_up(void **state)
{
    (void)state;
    began_ms = clock_now_ms();
    guard_renew(guard, began_ms + LONG_MS, 10000);
    return guard_start(guard, file.st_dev, true);
}

static int tear_down(void **state)
{
    (void)state;
    guard_finish(guard);
    while (job_count > 0)
        kill(-jobs[--job_count], SIGKILL);
    return 0;
}

#define CASE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        CASE(a_process_lock_stops_its_family_and_no_other_sharer),
        CASE(only_the_lost_lock_is_ended),
        CASE(the_named_holder_is_alive_and_older_readers_are_spared),
        CASE(sigkill_follows_although_the_lease_is_renewed),
        CASE(the_daemon_and_pid_1_are_spared_and_so_are_orphans),
        CASE(an_adopted_guard_keeps_its_rows),
    };

    if (argc > 0 && strcmp(argv[0], GUARD_NAME) == 0) {
        child_begin(argv);
        return guard_main();
    }
    INVARIANT(getuid() != 0 || (setgid(NOBODY) == 0 && setuid(NOBODY) == 0));
    prctl(PR_SET_DUMPABLE, 1);
    int fd = memfd_create("lock", MFD_CLOEXEC);
    INVARIANT(fstat(fd, &file) == 0);
    snprintf(file_path, sizeof file_path, "/proc/%d/fd/%d", getpid(), fd);
    guard = guard_new(true);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
