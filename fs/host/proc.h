/* proc.h: reads /proc, without ever making a call on a FUSE mount. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { PROC_TEXT_BYTES = 8192, PROC_LINE_BYTES_MAX = 2048 };

/* The fields of /proc/PID/stat, as proc(5) numbers them. */
enum proc_stat_field {
    PROC_STAT_STATE = 3,
    PROC_STAT_PARENT = 4,
    PROC_STAT_FLAGS = 9,
    PROC_STAT_START_TICKS = 22,
    PROC_STAT_EXIT_CODE = 52,
};

struct proc_text {
    char text[PROC_TEXT_BYTES];
};

/* Reads /proc/THREAD/FILE, keeping PROC_LINE_BYTES_MAX of each line, so that `status` always fits
 * although its line of groups can take hundreds of kilobytes. Returns false if nothing could be
 * read. */
bool proc_read(pid_t thread, const char *file, struct proc_text *out);

/* The number after a key in `status`, or 0. */
uint64_t proc_value(const struct proc_text *status, const char *key, int base);

/* The text of `stat` from that field on, or "". */
const char *proc_field(const struct proc_text *stat, enum proc_stat_field field);

bool proc_has_thread(pid_t process, pid_t thread);

/* The process that a thread belongs to, or 0. */
pid_t proc_process(pid_t thread);

/* A thread through which the process's descriptors can be listed: its first, unless that has
 * exited. */
pid_t proc_live_thread(pid_t process);

/* Arrays of pid_t, which the caller frees: all processes, and the children of one. */
GArray *proc_list_processes(void);
GArray *proc_list_children(pid_t process);

/* The pid that our namespace gave out last, or 0. */
pid_t proc_newest_pid(void);

/* Tests one descriptor. `fd` is its name in /proc/PID/fd, `fds` is that directory, and `number` is
 * the inode number of the open file. */
typedef bool proc_descriptor_test(void *context, int fds, const char *fd, uint64_t number);

enum proc_search {
    PROC_FOUND,
    PROC_ABSENT,
    PROC_EMPTY,   /* The thread has no descriptors at all. */
    PROC_UNKNOWN, /* Its descriptors cannot be listed. */
};

/* Tests the thread's descriptors that are on the device, until one passes. */
enum proc_search proc_find_descriptor(pid_t thread, dev_t device, proc_descriptor_test *test,
                                      void *context);

/* Whether the thread has a shared, writable mapping of the file with that inode number. */
bool proc_writes_mapping(pid_t thread, dev_t device, uint64_t number);

/* Gives a path's device and inode number from the kernel's cache, without asking its file
 * system. */
bool cached_identity(int dir, const char *path, dev_t *device, uint64_t *number);

/* Whether the process has our root directory, as one in a container has not. */
bool proc_shares_our_root(pid_t process);

/* Whether the device is mounted anywhere in our mount namespace. */
bool proc_is_mounted(dev_t device);
