/* console_private.h: what line.c and console.c share. */
#pragma once

#include "lib/link/link.h"
#include "server/admin/console.h"

#include <semaphore.h>

struct console {
    struct hub *hub; /* Locked, except while line_take() waits. */
    struct tls_keys *keys;
    struct address_list servers;
    struct line *awaited;
    bool awaits_names;
    int64_t until_ms;
    sem_t wakeup;
};

extern const struct hub_handlers console_hub_handlers;

/* Waits until DNS has answered, or failed, once for each of the servers. */
void console_resolve(struct console *c);
