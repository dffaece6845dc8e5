#include "fs/cli/wait/watch_set.h"

#include <errno.h>
#include <limits.h>
#include <sys/inotify.h>
#include <unistd.h>

enum { EVENT_BYTES = 16384 };

struct interest {
    int watch;
    char child[NAME_MAX + 1];
};

/* Whether this look has asked for that child of the watch; or, with "", for the watch at all. */
static bool is_interesting(const struct watch_set *watches, int watch, const char *child)
{
    const struct interest *all = (const void *)watches->present.at;

    for (size_t i = 0; i < watches->present.len / sizeof *all; i++) {
        if (all[i].watch == watch &&
            (!*child || !*all[i].child || strcmp(all[i].child, child) == 0))
            return true;
    }
    return false;
}

void watch_set_begin_look(struct watch_set *watches)
{
    watches->former = watches->present;
    watches->present = (struct buffer){0};
}

void watch_set_end_look(struct watch_set *watches)
{
    const struct interest *former = (const void *)watches->former.at;

    for (size_t i = 0; i < watches->former.len / sizeof *former; i++) {
        if (!is_interesting(watches, former[i].watch, ""))
            inotify_rm_watch(watches->inotify, former[i].watch);
    }
    buffer_free(&watches->former);
}

int watch_set_add(struct watch_set *watches, const char *path, uint32_t events, const char *child)
{
    struct interest interest = {
        .watch = inotify_add_watch(watches->inotify, path, events | IN_MASK_ADD)};

    if (interest.watch < 0)
        return -errno;
    strncpy(interest.child, child, NAME_MAX);
    buffer_put(&watches->present, &interest, sizeof interest);
    return 0;
}

bool watch_set_take_events(struct watch_set *watches)
{
    _Alignas(struct inotify_event) char events[EVENT_BYTES];
    bool mattered = false;

    for (ssize_t len; (len = read(watches->inotify, events, sizeof events)) > 0;) {
        for (const char *at = events; at < events + len;) {
            const struct inotify_event *event = (const void *)at;
            mattered |= (event->mask & IN_Q_OVERFLOW) ||
                        is_interesting(watches, event->wd, event->len > 0 ? event->name : "");
            at += sizeof *event + event->len;
        }
    }
    return mattered;
}
