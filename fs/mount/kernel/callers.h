/* callers.h: what /proc says about the thread that made a call. base/host.h describes each
 * function. All but caller_inspect() read only `status`, which never waits for the thread. */
#pragma once

#include "fs/mount/kernel/daemon.h"

pid_t caller_process(struct host *host, pid_t thread);
pid_t caller_parent(struct host *host, pid_t thread);
enum pending_signal caller_pending_signal(struct host *host, pid_t thread);
uint32_t caller_groups(struct host *host, void *token, uint32_t *groups, uint32_t room);
void caller_inspect(struct host *host, struct call_inspection *inspection);
