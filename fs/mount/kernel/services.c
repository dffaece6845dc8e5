#include "fs/mount/kernel/services.h"
#include "fs/host/proc.h"
#include "fs/mount/kernel/callers.h"
#include "fs/mount/kernel/copy_file.h"
#include "fs/mount/kernel/replies.h"
#include "fs/mount/kernel/sharers.h"
#include "fs/mount/kernel/unsent.h"

#include <sys/socket.h>

static int64_t now_ms(struct host *host)
{
    (void)host;
    return clock_now_ms();
}

static int64_t wall_ns(struct host *host)
{
    (void)host;
    return clock_wall_ns();
}

static void wake_at(struct host *host, int64_t when_ms)
{
    daemon_wake_at(daemon_of(host), when_ms);
}

static bool send_order(struct host *host, const struct order *order, size_t len)
{
    const struct child *helper = &daemon_of(host)->helper;

    if (helper->pid != 0)
        send(helper->socket, order, len, MSG_NOSIGNAL);
    return helper->pid != 0;
}

static void renew(struct host *host, int64_t lease_until_ms, int64_t timeout_ms)
{
    guard_renew(daemon_of(host)->guard, lease_until_ms, timeout_ms);
}

static uint32_t add_lock(struct host *host, const struct guard_lock *lock)
{
    struct guard_lock named = *lock;
    g_autofree char *path = g_strconcat(daemon_of(host)->options->mountpoint, lock->path, NULL);

    named.path = path;
    return guard_add_lock(daemon_of(host)->guard, &named);
}

static void remove_lock(struct host *host, uint32_t row)
{
    guard_remove_lock(daemon_of(host)->guard, row);
}

static void stop_holders(struct host *host)
{
    guard_stop_holders(daemon_of(host)->guard);
}

static pid_t live_holder(struct host *host, uint32_t row)
{
    return guard_live_holder(daemon_of(host)->guard, row);
}

static bool has_time(struct host *host)
{
    return guard_has_time(daemon_of(host)->guard, clock_now_ms());
}

static bool is_stopping(struct host *host)
{
    return guard_is_stopping(daemon_of(host)->guard);
}

static bool may_unlock(struct host *host)
{
    return guard_may_unlock(daemon_of(host)->guard);
}

static uint32_t note(struct host *host, uint32_t old, struct bytes bytes)
{
    return ledger_note(&daemon_of(host)->ledger, old, bytes);
}

const struct host REAL_HOST = {
    .now_ms = now_ms,
    .wall_ns = wall_ns,
    .wake_at = wake_at,
    .reply = kernel_reply,
    .watch_signals = kernel_watch_signals,
    .wake_poller = kernel_wake_poller,
    .drop_attributes = kernel_drop_attributes,
    .drop_pages = kernel_drop_pages,
    .drop_name = kernel_drop_name,
    .process_of = caller_process,
    .parent_of = caller_parent,
    .pending_signal = caller_pending_signal,
    .groups_of = caller_groups,
    .inspect_call = caller_inspect,
    .mark_forks = sharers_mark_forks,
    .search_sharers = sharers_search,
    .keep_unsent = unsent_keep,
    .load_copy = copy_file_load,
    .save_copy = copy_file_save,
    .note = note,
    .send_order = send_order,
    .guard_renew = renew,
    .guard_add_lock = add_lock,
    .guard_remove_lock = remove_lock,
    .guard_stop_holders = stop_holders,
    .guard_live_holder = live_holder,
    .guard_has_time = has_time,
    .guard_is_stopping = is_stopping,
    .guard_may_unlock = may_unlock,
};
