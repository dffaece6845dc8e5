/* notes.h: what a daemon that comes after a crash must know, kept with the host as things change.
 *   N1  An inode's note never counts fewer lookups than the kernel does.
 *   N2  A node's note describes it as watchers last heard of it, or as it was earlier.
 * Another release may read the notes, so their layout changes only with NOTES_VERSION. */
#pragma once

#include "fs/mount/inodes/inode.h"

enum { NOTES_VERSION = 1 };

/* The first byte of every note. */
enum note_kind { NOTE_NODE, NOTE_INODE, NOTE_POLLER };

struct node_note {
    uint8_t note_kind, kind;
    bool is_root, is_listed;
    uint32_t size, mode, uid, gid;
    uint64_t id, parent, mzxid, pzxid;
    int64_t birth_ns, ctime_ns;
    char name[COORD_NAME_BYTES_MAX + 1]; /* Stored up to its end. */
};

struct inode_note {
    uint8_t note_kind, kind, role, boxes;
    bool is_common;
    uint32_t open_size; /* Its size while it may be open, or else 0. */
    uint64_t id, node, lookups;
    int64_t birth_ns;
};

struct poller_note {
    uint8_t note_kind;
    uint64_t poller;
};

/* Does nothing while watchers have yet to hear of the node: call it again when they have. */
void note_node(struct cluster *c, struct node *node);
/* Call before the kernel gets a lookup, and after it has forgotten one. Also as pins come and go.
 */
void note_inode(struct inode *inode);
void note_poller(struct cluster *c, uint32_t *number, uint64_t poller);
void note_erase(struct cluster *c, uint32_t *number);
