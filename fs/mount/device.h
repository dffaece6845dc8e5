/* device.h: libfuse's session over a /dev/fuse descriptor that we have mounted ourselves, and the
 * thread that answers it. There is one such thread, so calls are taken in the kernel's order. It
 * also inspects callers (caller.h), without the lock; if that blocks, another takes its place. */
#pragma once

#include <glib.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct mount;

/* A reader's buffer is faulted in up to this size for each read, however short the file. */
enum { DEVICE_READ_BYTES_MAX = 32768 };

struct device {
    bool greeting; /* The next reply is the one to INIT. */
    pthread_t answerer;
    int64_t inspecting_since_ms; /* 0 unless the answerer is. */
    GThreadPool *undertaker;     /* Joins the answerers that were replaced. */
};

/* Sets m->fuse, or exits. */
void device_open(struct mount *m, int fuse_fd);

/* Call these two with the lock, on the main thread, whose signal mask an answerer inherits. */
void device_start_answerer(struct mount *m);
void device_check_answerer(struct mount *m);

/* Call without the lock. Aborts every call; replies go nowhere from now on. */
void device_close(struct mount *m);
