/* private.h: what the files of this folder share. */
#pragma once

#include "fs/mount/files/handle.h"

enum {
    LATE_MS_MAX = 250,    /* A thread that was answered this long ago has surely run. */
    CONTEST_CHECK_MS = 2, /* Nothing tells us that a thread has ended. */
};

/* One system call is several calls to us, which only the calling thread ties together. */
struct thread {
    pid_t id;
    int64_t seen_ms;
    GList link;

    struct {
        const struct inode *found; /* Not held, and only compared. */
        uint64_t voidings;
        bool stat_expected; /* Its next request for attributes is part of the same system call, */
        bool cached;        /* unless the kernel kept those of the lookup. */
        bool checks_access;
    } lookup;
    struct {
        struct inode *inode; /* Held, or NULL. */
        struct hold hold;
        bool sent;
        unsigned lookups; /* That have found a file since. */
    } retry;
    struct {
        struct inode *inode; /* Held, or NULL. */
        GList link;
        enum override how;
        size_t size;
        bool has_old_access, has_new_access;
        int64_t until_ms;
    } override;
};

/* threads.c */
struct thread *thread_of(const struct request *r);

/* holds.c */
/* When the last hold ends, or 0 if there is none. */
int64_t held_until(struct inode *inode);
/* Whether holds keep the kernel at an old version. */
bool is_behind(struct inode *inode);
/* Whether a new reader must let the present holds end, rather than add its own to them. */
bool must_queue(struct inode *inode);

/* sizes.c */
size_t present_size(const struct inode *inode);
/* A reply is about to carry this size. While there are holds it can be no new one. */
void tell_size(struct inode *inode, size_t size);
/* Moves on to the present size unless there are holds. */
void catch_up(struct inode *inode);
/* Also sees to it that the kernel has that size by the end of its next permission check. */
void settle_size(struct inode *inode);
void drop_attributes(struct inode *inode);
/* Whether a thread may yet give the kernel another size. */
bool is_contested(struct inode *inode);
/* Whether a write may yet void a reply, and leave the kernel with a size that is too small. */
bool is_write_in_doubt(const struct inode *inode);
/* Those whose threads have surely run, although they have not called again. */
void end_past_overrides(struct inode *inode);
void end_override(struct thread *thread);

/* access.c */
/* A reply is about to carry the present mode and owner. */
void tell_access(struct inode *inode);
bool is_checking_access(const struct inode *inode);
bool await_access_check(struct request *r);

/* opening.c */
bool holds_for_retry(const struct request *r, struct inode *inode);
void end_retry(struct thread *thread);
