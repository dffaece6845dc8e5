#include "fs/cli/wait/waiter.h"

#include "fs/cli/io/report.h"
#include "fs/cli/read/node.h"
#include "fs/cli/wait/deadline.h"
#include "fs/cli/wait/watch_set.h"
#include "lib/base.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    /* How far past the deadline an election, or a commit that is under way, may take. */
    GRACE_MS = 2000,
    /* A call can fail for an outage that @status never shows, and is then repeated after this
     * pause. */
    RETRY_MS = 100,
    /* While there is no mount, there is nothing to watch. */
    REMOUNT_POLL_MS = 200,
};

static struct {
    int epoll, status_fd;
    bool sets_watches; /* False for the first look, which sets none. */
    int watch_error;   /* Why this look could not watch the end of its path, or 0. */
    int64_t wake_ms;   /* When this look asked to be repeated, or 0. */
    uint64_t mount_id, disturbances;
    struct mount_status status;
    struct watch_set watches;
} waiter = {.epoll = -1, .status_fd = -1, .watches.inotify = -1};

static void add_source(int fd, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.fd = fd};

    epoll_ctl(waiter.epoll, EPOLL_CTL_ADD, fd, &event);
}

int waiter_descriptor(void)
{
    if (waiter.epoll < 0) {
        waiter.epoll = epoll_create1(EPOLL_CLOEXEC);
        add_source(waiter.status_fd, EPOLLPRI);
    }
    return waiter.epoll;
}

void waiter_add_source(int fd)
{
    waiter_descriptor();
    add_source(fd, EPOLLIN | EPOLLET);
}

const struct mount_status *waiter_status(void)
{
    return &waiter.status;
}

static int refresh_status(void)
{
    int error = waiter.status_fd < 0 ? 0 : status_read(waiter.status_fd, &waiter.status);

    /* An open @status is always readable, unless it was opened under an earlier daemon. */
    return error == 0 || error == -EINTR ? error : -ENOTCONN;
}

uint64_t waiter_disturbances(void)
{
    struct pollfd status = {.fd = waiter.status_fd, .events = POLLPRI};

    if (poll(&status, 1, 0) != 0) {
        waiter.disturbances++;
        refresh_status();
    }
    return waiter.disturbances;
}

void waiter_wake_at(int64_t when_ms)
{
    waiter.wake_ms = when_ms;
}

void waiter_reset(void)
{
    node_close(&waiter.epoll);
    node_close(&waiter.status_fd);
    node_close(&waiter.watches.inotify);
    buffer_free(&waiter.watches.present);
    waiter.sets_watches = false;
    waiter.mount_id = 0;
    waiter.status = (struct mount_status){0};
    location_forget_freshness();
}

int waiter_await_mount(const char *path)
{
    waiter_reset();
    for (;;) {
        struct location location;
        int left_ms = deadline_left_ms(0);

        poll(NULL, 0, left_ms < 0 ? REMOUNT_POLL_MS : MIN(left_ms, REMOUNT_POLL_MS));
        int error = location_find(&location, path, LOCATION_CONNECTED, NULL);
        location_close(&location);
        if (!error_is_mount_loss(error))
            return 0;
        if (left_ms == 0)
            return error;
    }
}

bool waiter_is_connected(void)
{
    return refresh_status() == 0 && waiter.status.connected;
}

static int add_interest(const char *path, uint32_t events, const char *child)
{
    struct watch_set *watches = &waiter.watches;

    if (!waiter.sets_watches)
        return 0;
    if (watches->inotify < 0) {
        watches->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
        if (watches->inotify < 0)
            return -errno;
        waiter_add_source(watches->inotify);
    }
    return watch_set_add(watches, path, events, child);
}

int waiter_watch(int dir, const char *name, uint32_t events)
{
    return add_interest(node_path(dir, name), events, "");
}

static void watch_step(int dir, const char *name, bool is_last)
{
    uint32_t events = EVENTS_OF_NAMES | EVENTS_OF_REMOVAL | (is_last ? EVENTS_OF_DATA : 0);

    /* A directory that we may not read can be passed: the next step sees its child go. */
    if (waiter.watch_error == 0 || waiter.watch_error == -EACCES)
        waiter.watch_error = add_interest(node_path(dir, ""), events, name);
}

int waiter_find(struct location *location, const char *path, unsigned flags)
{
    int earlier_watch_error = waiter.watch_error;

    waiter.watch_error = 0;
    int error = location_find(location, path, flags | LOCATION_CONNECTED, watch_step);
    if (waiter.watch_error == -EACCES && error == 0 && location->node >= 0)
        waiter.watch_error = waiter_watch(location->node, "", EVENTS_OF_REMOVAL | EVENTS_OF_DATA);
    if (earlier_watch_error != 0)
        waiter.watch_error = earlier_watch_error;
    if (location->status_fd < 0)
        return error;

    if (location->mount_id != waiter.mount_id) {
        node_close(&waiter.status_fd);
        waiter.status_fd = fcntl(location->status_fd, F_DUPFD_CLOEXEC, 0);
        waiter.mount_id = location->mount_id;
        if (waiter.epoll >= 0)
            add_source(waiter.status_fd, EPOLLPRI);
    }
    waiter.status = location->status;
    return location->status.connected ? error : -EHOSTDOWN;
}

int waiter_find_directory(const char *path, unsigned flags)
{
    struct location location;
    int result = waiter_find(&location, path, flags);

    if (result == 0)
        result = location_take_directory(&location);
    location_close(&location);
    return result;
}

/* Returns once a look is due, or after wait_ms. */
static void sleep_for(int wait_ms)
{
    int64_t until = clock_now_ms() + wait_ms;
    struct epoll_event ready;

    while (epoll_wait(waiter_descriptor(), &ready, 1, wait_ms) == 1 &&
           ready.data.fd == waiter.watches.inotify && !watch_set_take_events(&waiter.watches)) {
        int64_t left = until - clock_now_ms();
        if (wait_ms >= 0)
            wait_ms = (int)MAX(left, 0);
    }
}

static int take_look(waiter_look *look, void *context)
{
    waiter.watch_error = 0;
    waiter.wake_ms = 0;
    watch_set_begin_look(&waiter.watches);
    int result = look(context);
    watch_set_end_look(&waiter.watches);
    return result == LOOK_LATER && waiter.watch_error != 0 ? waiter.watch_error : result;
}

int waiter_check(waiter_look *look, void *context)
{
    struct epoll_event ready[3]; /* Room for @status, inotify and an added source. */

    waiter.sets_watches = true;
    epoll_wait(waiter_descriptor(), ready, COUNT(ready), 0);
    if (waiter.watches.inotify >= 0)
        watch_set_take_events(&waiter.watches);
    int error = refresh_status();
    return error != 0 ? error : take_look(look, context);
}

/* Returns LOOK_AGAIN, or why the wait is over. */
static int sit_out_outage(void)
{
    int error = refresh_status();
    int left_ms = deadline_left_ms(waiter.status.serving ? GRACE_MS : 0);

    if (error != 0 || left_ms == 0 || waiter.status_fd < 0)
        return error != 0 ? error : -EHOSTDOWN;
    sleep_for(waiter.status.connected ? RETRY_MS : left_ms);
    return LOOK_AGAIN;
}

/* Returns LOOK_AGAIN, or why the wait is over. */
static int sit_out_change(void)
{
    int left_ms = deadline_left_ms(0);

    if (left_ms == 0)
        return -EDEADLINE;
    if (waiter.wake_ms != 0) {
        int64_t until_wake_ms = waiter.wake_ms - clock_now_ms();
        left_ms = (int)MAX(0, MIN(until_wake_ms, left_ms < 0 ? INT_MAX : left_ms));
    }
    if (waiter.sets_watches)
        sleep_for(left_ms);
    waiter.sets_watches = true;
    return LOOK_AGAIN;
}

int waiter_await(waiter_look *look, void *context)
{
    int result, stale_looks = 0;

    deadline_set_alarm(GRACE_MS);
    do {
        result = refresh_status();
        if (result == 0 && waiter.status_fd >= 0 && !waiter.status.connected)
            result = -EHOSTDOWN;
        if (result == 0)
            result = take_look(look, context);
        stale_looks = result == -ESTALE ? stale_looks + 1 : 0;
        if (result == -ESTALE && stale_looks <= STALE_RETRIES_MAX)
            result = LOOK_AGAIN;
        else if (result == LOOK_LATER)
            result = sit_out_change();
        else if (error_is_outage(result))
            result = sit_out_outage();
    } while (result == LOOK_AGAIN);
    deadline_clear_alarm();
    return result;
}

/* Opens @status anew through its dead descriptor, which can lead to no other mount. After a crash
 * that call waits for the next daemon. */
static bool has_next_daemon(void)
{
    if (refresh_status() != -ENOTCONN)
        return false;
    int fd = open(node_path(waiter.status_fd, ""), O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return false;
    close(waiter.status_fd);
    waiter.status_fd = fd;
    if (waiter.epoll >= 0)
        add_source(fd, EPOLLPRI);
    return true;
}

int waiter_await_through_crashes(waiter_look *look, void *context)
{
    int result;

    do
        result = waiter_await(look, context);
    while (error_is_mount_loss(result) && has_next_daemon());
    return result;
}

int waiter_flock(int fd, int operation)
{
    if (deadline_left_ms(0) == 0)
        operation |= LOCK_NB;
    else
        deadline_set_alarm(0);
    int error = flock(fd, operation) == 0 ? 0 : -errno;
    deadline_set_alarm(GRACE_MS);
    if (error == -EWOULDBLOCK)
        return -EDEADLINE;
    if (error == -EIO || error == -ESTALE)
        return deadline_left_ms(GRACE_MS) == 0 ? -EDEADLINE : LOOK_AGAIN;
    if (error == -ENOLCK)
        return -ELAPSED;
    if (error == -EINTR)
        return waiter_is_connected() && !(operation & LOCK_NB) ? -EDEADLINE : -EHOSTDOWN;
    return error;
}

struct opening {
    const char *path;
    int fd;
};

static int look_to_open(void *context)
{
    struct opening *opening = context;

    opening->fd = waiter_find_directory(opening->path, LOCATION_MAKE_DIRECTORY | LOCATION_FRESH);
    return MIN(opening->fd, 0);
}

int waiter_open_directory(const char *path)
{
    struct opening opening = {.path = path};
    int error = waiter_await(look_to_open, &opening);

    return error != 0 ? error : opening.fd;
}
