/* machine.h: a simulated machine with the real logic of a mount. Around that logic are models of
 * the kernel, of processes, of the lock guard and of the replay helper. A process is a coroutine,
 * so that system calls and users read as they would in a program. Sizes and offsets count cells. */
#pragma once

#include "fs/mount/calls/mount.h"
#include "fs/mount/replay/order.h"
#include "tests/sim/link.h"
#include "tests/sim/mount/annals.h"

#include <fcntl.h>
#include <ucontext.h>

enum { PROCESSES_MAX = 10, DESCRIPTORS_MAX = 4, GUARD_ROWS = 32, ROOT_VNODE_ID = 1 };

/* The kernel's inode. */
struct vnode {
    uint64_t id, number; /* FUSE's node id, and st_ino. */
    mode_t type;
    uint64_t lookups;
    unsigned holds;
    size_t size;
    struct timespec mtime;
    bool has_attributes;
    uint64_t attributes_version;
    uint64_t pages_present; /* A bit for each. */
    unsigned pages_locked;
    uint32_t pages[CELLS_MAX];
};

struct holding {
    bool is_held, is_flock;
    struct range range;
    uint64_t node, session;
};

/* The kernel's open file. */
struct open_file {
    struct vnode *vnode; /* Held. */
    uint64_t handle;
    int flags;
    bool reads_pages, sends_flushes;
    unsigned descriptors, closes; /* The second counts those that are being closed. */

    /* The judge's. */
    pid_t opener;
    uint64_t since; /* The last zxid before the open began. */
    struct path path;
    struct spot spot;
    uint64_t node;

    struct holding holding;
    struct work *work; /* Or NULL. */
};

struct process {
    struct client *client;
    pid_t pid, parent; /* A free slot has the pid 0. */
    void (*main)(struct process *p);
    ucontext_t context;
    uint64_t alarm; /* Names the one event that may resume it. */
    struct open_file *files[DESCRIPTORS_MAX];
    struct message *message; /* The call that it waits in, or NULL. */
    enum pending_signal signal;
    bool is_sleeping, is_exiting, is_helper;
    bool dies_of_signal;
    bool opens_exclusively;
    unsigned unlinking; /* The judge's. */
};

struct guard_row {
    pid_t locker; /* 0 in a free row. */
    uint64_t open_file, node, session;
    bool is_lost;
};

struct guard_model {
    struct guard_row rows[GUARD_ROWS];
    int64_t lease_until_ms;
    int64_t kill_ms; /* When the holders that are being stopped die; 0 if there are none. */
    bool was_asked, has_news;
};

struct client {
    struct machine host;
    struct host services;
    struct link link;
    struct mount *mount;
    struct mount_options options;
    enum { STARTING, SERVING, STOPPING, OFF } state;
    bool is_finishing;
    int64_t step_us; /* The typical wait for a processor. */

    struct process processes[PROCESSES_MAX];
    pid_t last_pid;
    GQueue unread;       /* Messages for the mount. */
    unsigned unfinished; /* Messages and jobs. */
    GPtrArray *vnodes;
    GArray *entries;
    uint64_t attributes_version;
    struct guard_model guard;
    struct order order;
};

/* machine.c */

/* Runs that on the machine after the wait for a processor, which now and then is long. */
void machine_soon(struct client *c, void (*run)(void *, uint64_t), void *subject,
                  uint64_t argument);
/* For up to two session timeouts. */
void machine_pause_soon(struct client *c);
/* Ends each run of the mount's logic. */
void machine_turn(struct client *c);

/* services.c */

extern const struct host SIMULATED_HOST;

static inline struct client *client_of(struct host *host)
{
    return CONTAINER_OF(host, struct client, services);
}

/* process.c */

/* Returns NULL if the machine has no room for another. The child of `parent`, which may be NULL,
 * inherits its descriptors. */
struct process *process_spawn(struct client *c, struct process *parent,
                              void (*main)(struct process *p));
/* Returns NULL if it has ended. */
struct process *process_find(struct client *c, pid_t pid);
unsigned process_count(const struct client *c);
bool process_has_handle(const struct process *p, uint64_t handle);
void process_signal(struct process *p, enum pending_signal signal);
void process_wake(struct process *p);

/* The rest of this file's functions that take a process must be called by that process. */

/* Until process_wake(). */
void process_block(struct process *p);
/* Lets others run. */
void process_yield(struct process *p);
/* A signal that ends the process cuts this short. */
void process_sleep(struct process *p, int64_t duration_us);
/* Begins a system call: runs the handler of a pending signal, or does not return. */
void process_heed_signals(struct process *p);

/* channel.c */

/* Waits for the reply. If that has bytes they are copied to `room`, which must then be given. */
struct reply channel_call(struct process *p, struct call call, struct buffer *room);
/* Takes over the caller's hold on the vnode. */
void channel_release(struct client *c, struct vnode *vnode, uint64_t handle);
void channel_forget(struct client *c, uint64_t id, uint64_t lookups);
void channel_interrupt(struct message *message);
void channel_reply(struct host *host, void *token, const struct reply *reply);
void channel_watch_signals(struct host *host, void *token, void *request);

/* vnodes.c */

void vnodes_init(struct client *c);
void vnodes_destroy(struct client *c);
/* Returns NULL if the kernel has none. */
struct vnode *vnode_find(const struct client *c, uint64_t id);
struct vnode *vnode_ref(struct vnode *vnode);
/* Takes NULL. */
void vnode_unref(struct client *c, struct vnode *vnode);
/* Returns the held vnode of an entry. `asked_at` is as for the next function. */
struct vnode *vnode_of_entry(struct process *p, const struct reply *reply, uint64_t asked_at);
/* Ignores attributes that were asked for before the vnode's last change, unless asked_at is 0. */
void vnode_take_attributes(struct process *p, struct vnode *vnode, const struct reply *reply,
                           uint64_t asked_at);
void vnode_drop_attributes(struct client *c, struct vnode *vnode);
/* As FUSE_NOTIFY_STORE of a whole file. */
void vnode_store_pages(struct client *c, struct vnode *vnode, struct bytes bytes);
void vnode_drop_pages(struct process *p, struct vnode *vnode);
/* Asks for attributes if the kernel has none. Returns the size that stat(2) shows, or an error. */
ssize_t vnode_refresh(struct process *p, struct vnode *vnode, uint64_t handle);
/* Copies up to `count` cells from the pages to the end of `out`. Returns how many, or an error. */
ssize_t vnode_read(struct process *p, const struct open_file *file, size_t count,
                   struct cells *out);

/* paths.c. These return 0 or a negative errno, and tell the judge of each success. */

int sys_open(struct process *p, struct path path, int flags, int *fd);
int sys_mkdir(struct process *p, struct path path);
int sys_symlink(struct process *p, const char *target, struct path path);
int sys_remove(struct process *p, struct path path, bool is_directory);
int sys_rename(struct process *p, struct path from, struct path to, unsigned flags);
/* A mode of 0 stands for utimes(2). */
int sys_chmod(struct process *p, struct path path, mode_t mode);
int sys_stat(struct process *p, struct path path);
/* Forgets one name, as when memory is short. Returns false if the kernel has none. */
bool entries_evict(struct client *c);
void entries_init(struct client *c);

/* files.c */

/* Takes over the caller's hold on the vnode, and returns the descriptor. */
int files_install(struct process *p, struct vnode *vnode, int flags, const struct reply *reply);
/* At an exit. */
void files_close_all(struct process *p);

int sys_dup(struct process *p, int fd);
int sys_close(struct process *p, int fd);
ssize_t sys_fstat(struct process *p, int fd);
/* Both read on from the end of `out`. The second stands for the page faults of a mapping. */
ssize_t sys_read(struct process *p, int fd, size_t count, struct cells *out);
ssize_t sys_read_mapped(struct process *p, int fd, size_t count, struct cells *out);
int sys_write(struct process *p, int fd, size_t offset, struct bytes bytes);
int sys_lock(struct process *p, int fd, bool is_flock, struct range range, bool no_wait);
int sys_unlock(struct process *p, int fd);

/* guard.c */

void guard_model_renew(struct host *host, int64_t lease_until_ms, int64_t timeout_ms);
uint32_t guard_model_add_lock(struct host *host, const struct guard_lock *lock);
void guard_model_remove_lock(struct host *host, uint32_t row);
void guard_model_stop_holders(struct host *host);
pid_t guard_model_live_holder(struct host *host, uint32_t row);
bool guard_model_has_time(struct host *host);
bool guard_model_is_stopping(struct host *host);
bool guard_model_may_unlock(struct host *host);
void guard_model_turn(struct client *c);
/* Returns NULL if the guard knows of no lock on that open file. */
const struct guard_row *guard_model_row(const struct client *c, uint64_t handle);
/* Whether the machine has slept past its lease, and the guard has yet to stop the holders. */
bool guard_model_is_late(const struct client *c);

/* helper.c */

bool helper_send_order(struct host *host, const struct order *order, size_t len);

/* users.c */

/* Perhaps starts a command. */
void users_think(struct client *c);
