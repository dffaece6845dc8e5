/* poller.h: keeps nng's poller awake between requests that follow each other closely. Waking an
 * idle core takes longer than answering a read. The poller sleeps as usual when the server is idle
 * or busy, and when other programs want the cores. Only speed depends on any of this. */
#pragma once

#include <stdint.h>

/* Tells how many entries and messages one run has dealt with. Any thread may call it. */
void poller_note_load(uint64_t work);
