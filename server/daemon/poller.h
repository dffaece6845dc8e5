/* poller.h: keeps nng's poller awake for a client that sends one request after another. Waking an
 * idle core takes longer than answering a read. Only speed depends on any of this. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How one client's requests have followed each other. Starts zeroed. */
struct cadence {
    bool has_asked; /* Input has come since the last output. */
    int64_t answered_ns;
    unsigned streak; /* Short answers in a row, each soon after the last. */
};

void poller_note_input(struct cadence *client);

/* Returns whether the client's next request is expected soon, and has the poller await it. */
bool poller_note_output(struct cadence *client, size_t len, int64_t now_ns);
