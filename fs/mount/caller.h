/* caller.h: what /proc says about the thread that made a call. Threads outside our pid namespace
 * have the id 0, and nothing can be learnt about them. */
#pragma once

#include "fs/mount/request.h"

/* Whether two threads belong to one process. */
bool caller_same_process(pid_t thread, pid_t other);

/* Returns 0 if it is not known. */
pid_t caller_parent(pid_t thread);

/* Whether a signal is pending that means "stop", unlike SIGCHLD, say. In doubt, true. */
bool caller_is_signalled(pid_t thread);

/* Whether the thread is in an open() with O_EXCL, which a lookup does not say. */
bool caller_is_creating(pid_t thread);

struct findings {
    bool exiting, killed;
    bool last_descriptor; /* The process has no other through which it can write to the inode. */
};

/* Inspects the caller of a FLUSH without the lock, and returns false until that is done. Reading
 * a process that is in execve can wait for this very FLUSH; then the findings are all false. */
bool caller_inspect(struct request *r, bool scan_descriptors, struct findings *findings);

/* For the thread that took the FLUSH: the first without the lock, the second with it. */
struct findings inspection_run(struct inspection *inspection);
void inspection_finish(struct inspection *inspection, struct findings found);

/* Takes NULL. */
void inspection_release(struct inspection *inspection);
