#include "fs/guard/table.h"
#include "fs/host/child.h"
#include "fs/host/proc.h"

#include <err.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct guard {
    struct table *table;
    int table_fd;
    struct child process;
};

static struct guard *map_table(int table_fd)
{
    struct guard *g = allocated(calloc(1, sizeof *g));

    g->table_fd = table_fd;
    g->table = mmap(NULL, sizeof *g->table, PROT_READ | PROT_WRITE, MAP_SHARED, table_fd, 0);
    if (g->table == MAP_FAILED)
        err(1, "cannot map the table of locks");
    return g;
}

struct guard *guard_new(bool stops_holders)
{
    int table_fd = memfd_create(GUARD_NAME, MFD_CLOEXEC);

    if (table_fd < 0 || ftruncate(table_fd, sizeof(struct table)) != 0)
        err(1, "cannot make the table of locks");
    struct guard *g = map_table(table_fd);
    g->table->version = TABLE_VERSION;
    g->table->stops_holders = stops_holders;
    return g;
}

int guard_start(struct guard *g, dev_t device, bool foreground)
{
    child_finish(&g->process);
    g->table->device = device;
    g->table->daemon = getpid();
    g->table->asker = 0;
    return child_start(&g->process, GUARD_NAME, g->table_fd, foreground);
}

int guard_socket(const struct guard *g)
{
    return g->process.pid != 0 ? g->process.socket : -1;
}

/* Returns false once the guard has closed its end. */
static bool drain(const struct guard *g, int flags)
{
    ssize_t got;
    char byte;

    do
        got = recv(g->process.socket, &byte, 1, flags);
    while (got > 0 || (got < 0 && errno == EINTR));
    return got < 0 && errno == EAGAIN;
}

bool guard_receive(struct guard *g)
{
    return drain(g, MSG_DONTWAIT);
}

/* Waits for the guard to close its socket, but not to exit: one of its threads may be in a call on
 * the mount. */
void guard_finish(struct guard *g)
{
    if (g->process.pid == 0)
        return;
    shutdown(g->process.socket, SHUT_WR);
    drain(g, 0);
    close(g->process.socket);
    waitpid(g->process.pid, NULL, WNOHANG);
    g->process.pid = 0;
}

struct guard_handover guard_hand_over(const struct guard *g)
{
    return (struct guard_handover){g->table_fd, guard_socket(g), g->process.pid};
}

struct guard *guard_adopt(int table_fd, int socket, pid_t pid)
{
    uint32_t version;

    if (pread(table_fd, &version, sizeof version, 0) != sizeof version || version != TABLE_VERSION)
        return NULL;
    struct guard *g = map_table(table_fd);
    g->process = (struct child){pid, socket};
    return g;
}

void guard_renew(struct guard *g, int64_t lease_until_ms, int64_t timeout_ms)
{
    if (lease_until_ms == 0)
        return;
    g->table->timeout_ms = timeout_ms;
    g->table->lease_until_ms = lease_until_ms;
}

bool guard_has_time(const struct guard *g, int64_t now_ms)
{
    return guard_may_unlock(g) && now_ms < table_term_ms(g->table);
}

/* The send may fail: a socket that is full wakes the guard anyway. */
static void wake(const struct guard *g)
{
    if (g->process.pid != 0)
        send(g->process.socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void note_change(struct guard *g)
{
    g->table->changes++;
    if (atomic_exchange(&g->table->wants_waking, false))
        wake(g);
}

static struct table_row *row_in_use(const struct guard *g, uint32_t row)
{
    INVARIANT(row <= g->table->last_row && g->table->rows[row].serial != 0);
    return &g->table->rows[row];
}

static uint32_t take_free_row(struct table *t)
{
    uint32_t row = t->first_free;

    if (row == 0)
        return t->last_row < TABLE_ROWS_MAX ? ++t->last_row : 0;
    t->first_free = t->rows[row].next_free;
    return row;
}

static void copy_path(char out[TABLE_PATH_BYTES], const char *path)
{
    size_t size = strlen(path) + 1;

    if (size <= TABLE_PATH_BYTES) {
        memcpy(out, path, size);
    } else {
        memcpy(out, path + size - TABLE_PATH_BYTES, TABLE_PATH_BYTES);
        memset(out, '.', strlen("..."));
    }
}

uint32_t guard_add_lock(struct guard *g, const struct guard_lock *lock)
{
    struct table *t = g->table;
    uint32_t number = take_free_row(t);
    struct table_row *row = &t->rows[number];

    if (number == 0)
        return 0;
    pid_t locker = proc_process(lock->thread);
    bool has_other_opener = lock->kind == GUARD_OPEN_FILE && lock->opener != lock->thread;
    row->lock = (struct table_lock){
        .kind = lock->kind,
        .locker = locker,
        .opener = has_other_opener ? proc_process(lock->opener) : locker,
        .opened_ms = lock->opened_ms,
        .granted_ms = clock_now_ms(),
        .open_file = lock->open_file,
        .inode_number = lock->inode_number,
    };
    copy_path(row->lock.path, lock->path);
    row->lost_kill_ms = 0;
    t->last_serial = t->last_serial % UINT32_MAX + 1;
    row->serial = t->last_serial;
    note_change(g);
    return number;
}

void guard_remove_lock(struct guard *g, uint32_t row)
{
    if (row == 0)
        return;
    row_in_use(g, row)->serial = 0;
    g->table->rows[row].next_free = g->table->first_free;
    g->table->first_free = row;
    note_change(g);
}

static void mark_lost(struct guard *g, struct table_row *row)
{
    if (row->lost_kill_ms == 0)
        row->lost_kill_ms = table_lost_kill_ms(g->table, clock_now_ms());
}

static void demand_stop(struct guard *g)
{
    if (!g->table->stops_holders || g->process.pid == 0)
        return;
    g->table->changes++;
    g->table->demands++;
    wake(g);
}

void guard_mark_lost(struct guard *g, uint32_t row)
{
    mark_lost(g, row_in_use(g, row));
    demand_stop(g);
}

void guard_stop_holders(struct guard *g)
{
    for (uint32_t row = 1; row <= g->table->last_row; row++)
        mark_lost(g, &g->table->rows[row]);
    demand_stop(g);
}

bool guard_is_stopping(const struct guard *g)
{
    return g->table->demands_met != g->table->demands;
}

bool guard_may_unlock(const struct guard *g)
{
    return !guard_is_stopping(g) && !g->table->is_signalling;
}

pid_t guard_live_holder(const struct guard *g, uint32_t row)
{
    const struct table_row *r = row_in_use(g, row);
    uint64_t holder = r->holder;

    return holder >> 32 == r->serial ? (pid_t)(uint32_t)holder : 0;
}

bool guard_is_caller(const struct guard *g, pid_t thread)
{
    return thread != 0 && thread == g->table->asker;
}
