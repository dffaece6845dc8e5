#include "fs/cli/interests.h"

#include <errno.h>
#include <limits.h>
#include <sys/inotify.h>
#include <unistd.h>

enum { EVENT_BYTES = 16384 };

struct interest {
    int watch;
    char child[NAME_MAX + 1];
};

/* Finds an interest in that watch's child, or with "" any interest in that watch. */
static bool is_interesting(const struct interests *interests, int watch, const char *child)
{
    const struct interest *all = (const void *)interests->present.at;

    for (size_t i = 0; i < interests->present.len / sizeof *all; i++) {
        if (all[i].watch == watch &&
            (!*child || !*all[i].child || strcmp(all[i].child, child) == 0))
            return true;
    }
    return false;
}

void interests_begin_look(struct interests *interests)
{
    interests->former = interests->present;
    interests->present = (struct buffer){0};
}

void interests_end_look(struct interests *interests)
{
    const struct interest *former = (const void *)interests->former.at;

    for (size_t i = 0; i < interests->former.len / sizeof *former; i++) {
        if (!is_interesting(interests, former[i].watch, ""))
            inotify_rm_watch(interests->inotify, former[i].watch);
    }
    buffer_free(&interests->former);
}

int interests_add(struct interests *interests, const char *path, uint32_t events, const char *child)
{
    struct interest interest = {
        .watch = inotify_add_watch(interests->inotify, path, events | IN_MASK_ADD)};

    if (interest.watch < 0)
        return -errno;
    strncpy(interest.child, child, NAME_MAX);
    buffer_put(&interests->present, &interest, sizeof interest);
    return 0;
}

bool interests_take_events(struct interests *interests)
{
    _Alignas(struct inotify_event) char events[EVENT_BYTES];
    bool mattered = false;

    for (ssize_t len; (len = read(interests->inotify, events, sizeof events)) > 0;) {
        for (const char *at = events; at < events + len;) {
            const struct inotify_event *event = (const void *)at;
            mattered |= (event->mask & IN_Q_OVERFLOW) ||
                        is_interesting(interests, event->wd, event->len > 0 ? event->name : "");
            at += sizeof *event + event->len;
        }
    }
    return mattered;
}
