/* replies.h: all that we send the kernel. base/host.h describes each function. */
#pragma once

#include "fs/mount/kernel/daemon.h"

void kernel_reply(struct host *host, void *token, const struct reply *reply);
void kernel_watch_signals(struct host *host, void *token, void *request);
void kernel_wake_poller(struct host *host, uint64_t poller);
void kernel_drop_attributes(struct host *host, uint64_t inode);
void kernel_drop_pages(struct host *host, uint64_t inode, size_t size, uint8_t last_byte,
                       struct job *job);
void kernel_drop_name(struct host *host, uint64_t dir, const char *name);
