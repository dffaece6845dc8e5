/* inode.h: the kernel's node ids. The kernel keeps one size, one mode and one page cache for each,
 * and acts on our replies whenever their callers next run. So each version of a file gets an inode
 * of its own, under the file's one st_ino, and a late reply can only repeat what the kernel knows.
 *   I1  A lookup finds an inode with the file's present bytes, mode and owner.
 *   I2  A writer gets an inode that no reader has.
 *   I3  An inode takes on other bytes only through inode_advance(), which drops its pages first.
 *       That is for appends, lock grants, and a bind mount of one file, which no lookup renews. */
#pragma once

#include "fs/mount/inodes/file.h"

enum { ROOT_INODE_ID = 1, SEVERAL_THREADS = -1 };

struct inodes {
    GHashTable *by_id;
    uint64_t last_id;
};

/* What the kernel may know about one version of a file. */
struct version {
    uint64_t mzxid, rewrite_zxid; /* 0 for bytes that are not published. */
    size_t size;
    int64_t mtime_ns;
};

struct inode {
    struct inodes *table;
    uint64_t id;             /* Never reused. */
    struct file *file;       /* Referenced. */
    GList link;              /* Among the file's inodes. */
    uint64_t lookups;        /* The kernel's references. */
    unsigned refs;           /* The daemon's references. */
    pid_t finder;            /* The one thread that a lookup has given it to, or SEVERAL_THREADS. */
    uint32_t mode, uid, gid; /* The file's mode and owner when this inode was made. */

    struct version version;
    struct value *value;     /* The bytes of its pages. Kept only while `pins` is not 0. */
    unsigned pins;           /* Its open handles, and opens that are sure to come. */
    struct advance *advance; /* While inode_advance() is at work. */
    unsigned advances;       /* Counts the advances that have ended. */
    bool has_advanced;       /* It has shown more than one version. */
    bool is_uncached;        /* The kernel must ask for its attributes every time. */
    bool may_miss_a_drop;    /* A drop of its attributes may have overtaken its lookup's reply. */

    bool was_read; /* A reader has opened it, so the kernel may have its pages. */
    uint32_t note; /* Owned by notes.c. */
    /* If it was open at a crash, its size then; until it is pinned again. The kernel is told no
     * smaller size, or sendfile(2) would give those readers an early end instead of an error. */
    uint32_t size_at_crash;

    /* Owned by open/. */
    GQueue handles;
    struct draft *draft;
};

void inodes_init(struct inodes *table);
void inodes_destroy(struct inodes *table);

/* Returns NULL if there is none. */
struct inode *inode_find(const struct inodes *table, uint64_t id);

/* Both return a reference to an inode with the file's present version. inode_new() always makes
 * one; the other returns the inode that lookups share. */
struct inode *inode_new(struct inodes *table, struct file *file);
struct inode *inode_ref_common(struct inodes *table, struct file *file);

/* These three accept NULL. inode_assign() moves the caller's reference into *slot, and drops the
 * one that was there. */
struct inode *inode_ref(struct inode *inode);
void inode_unref(struct inode *inode);
void inode_assign(struct inode **slot, struct inode *owned);

/* A reply gives the kernel one more reference to the inode, under the file's name. */
void inode_note_found(struct inode *inode, pid_t thread);
void inode_forget(struct inode *inode, uint64_t lookups);

/* Pinning keeps the inode's bytes, taking them from the cache if they are there. */
void inode_pin(struct inode *inode);
void inode_unpin(struct inode *inode);

/* No lookup will share the inode again. */
void inode_retire(struct inode *inode);

/* Whether the inode shows the file's present bytes. */
bool inode_is_present(const struct inode *inode);
/* Whether the file has only been appended to since the inode's version. */
bool inode_is_behind_appends(const struct inode *inode);

/* Has a writer's inode show the bytes that the writer has made. The kernel knows of them. */
void inode_show(struct inode *inode, struct value *value);

/* Has an inode show the present version's size and time. Either nobody can read it, or its writer
 * has appended the difference. */
void inode_follow(struct inode *inode);

/* Starts to move the inode to that value, and returns the list that is woken at the end. If an
 * earlier advance is still at work, it only returns that one's list. */
struct waitlist *inode_advance(struct inode *inode, struct value *value);

/* Makes this an inode of another file, for those who have it open. */
void inode_rebind(struct inode *inode, struct file *file);

struct stat inode_stat(const struct inode *inode);
void inode_drop_attributes(struct inode *inode);

/* The node has changed: has the kernel ask again about each of its inodes. */
void inodes_changed(const struct node *node);

struct timespec timespec_of(int64_t ns);
/* Clamps to the years 1678 to 2262, as a disk clamps to its own range. */
int64_t timespec_ns(struct timespec time);
