/* steps.h: the first step of each call, and the functions that the files of calls/ share. As in
 * request.h, a function that takes a request and returns false has ended the step. */
#pragma once

#include "fs/mount/calls/path.h"
#include "fs/mount/inodes/notes.h"

/* lookup.c */
void call_lookup(struct request *r);
void call_readlink(struct request *r);
/* Replies to a lookup. Takes over the caller's reference to the inode, which is NULL if the name is
 * missing. */
void reply_found(struct request *r, struct inode *owned);
/* True once a lookup or a getattr need not wait for the replay of a rename. */
bool give_way(struct request *r);
/* For a reply that gives the kernel one more reference to the inode. */
struct reply entry_reply(const struct request *r, enum reply_kind kind, struct inode *inode);

/* names.c */
void call_make(struct request *r);
void call_remove(struct request *r);
void call_rename(struct request *r);

/* listing.c */
struct listing_page {
    size_t first; /* The offset of its first entry. */
    bool last;
    GArray *entries;
    GStringChunk *names;
    /* Below @at: the server's cursor for the next page. NULL before the first page. */
    const char *cursor;
};

void call_readdir(struct request *r);
void call_readdir_past(struct request *r);
void listing_close(struct handle *handle); /* Takes any handle. */

/* stat.c */
void call_getattr(struct request *r);
void call_statfs(struct request *r);
bool attributes_are_cacheable(const struct request *r, const struct inode *inode);

/* Raises the inode's size by what the call has appended, as the kernel does with its own copy. A
 * later reply with the old size would give the next append a wrong file offset. */
void follow_own_append(const struct request *r);

/* attributes.c */
void call_setattr(struct request *r);
/* A write by anybody but root clears the set-id bits, which direct I/O leaves to us. */
bool drop_privileges(struct request *r, struct file *file);

/* fields.c */
void call_getxattr(struct request *r);

/* open.c */
void call_open(struct request *r);
/* Opens an inode that the kernel does not have yet, for a CALL_CREATE. */
void open_created(struct request *r, struct file *file, bool is_creator);
/* Whether the caller's share of the daemon's memory allows one more open file. */
bool open_fits_memory(struct request *r);

/* create.c */
void call_create(struct request *r);

/* transfer.c */
void call_read(struct request *r);
void call_write(struct request *r);
/* Edits a draft as ftruncate(2) does. */
bool truncate_draft(struct request *r, struct draft *draft, size_t size);
/* Whether the quota lets the file, or a new one if that is NULL, grow from `size` to `new_size`. */
bool quota_allows(struct request *r, const struct file *file, size_t size, size_t new_size);

/* room.c */
/* True once r->room tells about the node. */
bool await_room(struct request *r, uint64_t node);
/* Whether the host's key may write the file. Afterwards r->room tells of any quota. */
bool room_lets_open(struct request *r, const struct file *file);
/* Whether the directories' quotas let the draft grow to that size. */
bool room_lets_grow(struct request *r, struct draft *draft, size_t size);

/* access.c */
/* Returns 0 if owners and modes allow the call, or the error that the kernel would give. */
int access_refusal(struct request *r);
void call_access(struct request *r);

/* close.c */
void call_flush(struct request *r);
void call_release(struct request *r);
void call_fsync(struct request *r);
/* True once all that the draft had when this request first asked has been committed. */
bool publish(struct request *r, struct draft *draft, enum audience audience);
/* Waits while the file, or any if that is NULL, is being published for a writer that has gone. An
 * open also waits while a new file that has been committed awaits its result. */
bool await_late_drafts(struct request *r, const struct file *file);
/* A dirty draft of the file that the caller's process has opened, or NULL. */
struct draft *own_draft(const struct request *r, const struct file *file);

/* lock.c */
void call_lock(struct request *r);
void call_test_lock(struct request *r);
/* True once all that the lock's holder has written to the file, through any descriptor, is
 * published for the next holder to see. */
bool publish_holders_drafts(struct request *r, const struct lock *lock);
/* Ends the fcntl(2) locks that a close ends, and replies with `error`. */
void finish_flush(struct request *r, int error);
/* Whether the caller holds a lock on the handle's file, through that handle or as its process. */
bool holds_lock(const struct request *r, const struct handle *handle);

/* refresh.c */
/* True once the open files of a lock's new holder show the file's present version. */
bool refresh_holder(struct request *r);
/* Whether the handle's inode may move on without taking a version from somebody who needs it. */
bool may_move_inode(const struct request *r, const struct handle *handle);

/* sqlite.c */
bool sqlite_is_wal_index(const struct file *file);
bool sqlite_turns_on_wal(size_t offset, struct bytes written);

/* past.c */
/* The first step of a call that concerns a file at or below @at; else NULL. */
request_step *past_step(const struct request *r);
void past_find_gate(struct request *r);
/* Asks about the request's file, or about a name in it, at the file's moment. */
void past_ask(struct request *r, uint8_t kind, const char *name, const char *cursor,
              request_answer *answer);

/* Returns the bytes as a string, for the caller to free. */
static inline char *text_of(struct bytes text)
{
    return g_strndup(text.len > 0 ? (const char *)text.at : "", text.len);
}

/* status.c */
void call_poll(struct request *r);
void status_read(struct request *r);
void status_open(struct mount *m, struct handle *handle);
void status_close(struct mount *m, struct handle *handle); /* Takes any handle. */
/* Wakes those who poll, if they have something to hear. */
void status_announce(struct mount *m);

struct status {
    GList link;
    uint64_t poller;
    uint32_t note; /* Of the last poller. */
    uint64_t changes_seen;
    GString *text;
    struct buffer transaction, result;
    size_t result_read;
    bool has_stages; /* The servers may have stages of a transaction under its handle's id. */
};

/* control.c */
void call_ioctl(struct request *r);

/* replayed.c */
void call_from_helper(struct request *r);
