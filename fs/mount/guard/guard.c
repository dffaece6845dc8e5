#include "fs/mount/guard/table.h"
#include "fs/mount/mount.h"

#include <err.h>
#include <sys/mman.h>
#include <sys/socket.h>

/* Parts of the session timeout before the lease ends. The margin also covers clock drift. */
enum { TERM_DIVISOR = 4, KILL_DIVISOR = 8 };

void guard_init(struct guard *g)
{
    g->table_fd = memfd_create(GUARD_NAME, MFD_CLOEXEC);
    if (g->table_fd < 0 || ftruncate(g->table_fd, sizeof *g->table) != 0)
        err(1, "cannot make the table of open files");
    g->table = mmap(NULL, sizeof *g->table, PROT_READ | PROT_WRITE, MAP_SHARED, g->table_fd, 0);
    if (g->table == MAP_FAILED)
        err(1, "cannot map the table of open files");
    g->free_rows = g_array_new(FALSE, FALSE, sizeof(uint32_t));
}

int guard_start(struct mount *m)
{
    struct guard *g = &m->guard;

    if (m->options->ignore_lock_loss)
        return 0;
    g->table->device = m->device;
    int error = child_start(&g->process, GUARD_NAME, g->table_fd, m->options->foreground);
    for (unsigned i = 0; error == 0 && i < g->stopping; i++)
        send(g->process.socket, "", 1, MSG_NOSIGNAL);
    return error;
}

void guard_renew(struct mount *m, int64_t lease_ms)
{
    struct guard *g = &m->guard;
    int64_t timeout_ms = mount_status(m)->timeout_ms;

    if (lease_ms == 0 || g->stopping) /* The old lease bounds how long lost locks' holders get. */
        return;
    g->lease_ms = lease_ms;
    g->table->grace_ms = timeout_ms / TERM_DIVISOR - timeout_ms / KILL_DIVISOR;
    g->table->kill_ms = lease_ms - timeout_ms / KILL_DIVISOR;
    g->table->term_ms = lease_ms - timeout_ms / TERM_DIVISOR;
}

bool guard_has_time(const struct mount *m)
{
    return !m->guard.stopping && !m->guard.closing && clock_now_ms() < m->guard.table->term_ms;
}

void guard_stop_holders(struct mount *m)
{
    struct guard *g = &m->guard;

    g->stopped_lease_ms = g->lease_ms;
    if (g->process.pid == 0)
        return;
    g->stopping++;
    send(g->process.socket, "", 1, MSG_NOSIGNAL);
}

bool guard_receive(struct mount *m)
{
    char done;

    if (recv(m->guard.process.socket, &done, 1, MSG_DONTWAIT) <= 0)
        return false;
    m->guard.stopping--;
    mount_wake_at(m, clock_now_ms());
    return true;
}

bool guard_add_row(struct guard *g, pid_t opener, uint32_t *row)
{
    GArray *free_rows = g->free_rows;

    if (free_rows->len > 0) {
        *row = g_array_index(free_rows, uint32_t, free_rows->len - 1);
        g_array_set_size(free_rows, free_rows->len - 1);
    } else if (g->table->row_count < GUARD_ROWS_MAX) {
        *row = g->table->row_count++;
    } else {
        return false;
    }
    g->table->rows[*row].opener = opener;
    return true;
}

void guard_set_row(struct guard *g, uint32_t row, uint64_t old_number, uint64_t number, bool locked)
{
    g->table->rows[row].numbers[0] = old_number;
    g->table->rows[row].numbers[1] = number;
    g->table->rows[row].locked = locked;
}

void guard_remove_row(struct guard *g, uint32_t row)
{
    g->table->rows[row].locked = false;
    guard_set_row(g, row, 0, 0, false);
    g_array_append_val(g->free_rows, row);
}
