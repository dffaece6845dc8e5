/* console.h: an administrator's connections to a cluster, as calls that wait.
 * One thread uses a console. Statuses are coordd's exit statuses, and failures are logged. */
#pragma once

#include <coord/wire.h>

#include "lib/address.h"
#include "server/admin/command.h"
#include "server/zab/members.h"

enum { CONSOLE_PATIENCE_MS = 10000 }; /* For a leader to appear, or for a server's next frame. */

struct console;
struct line; /* One connection. */

/* Runs `verb` with a console for the command's servers and keys, and returns its status. */
int console_run(const struct command *command,
                int (*verb)(struct console *console, const struct command *command));

/* Starts to connect, and greets. Requests may follow at once. */
struct line *line_open(struct console *c, const char *address);
void line_close(struct line *l);
/* Frames leave together, when line_take() next has to wait. */
void line_put(struct line *l, const struct wire_frame *frame);
/* The frame lasts until the next call. False if the line has ended, or at until_ms. */
bool line_take(struct line *l, struct wire_frame *frame, int64_t until_ms);
/* Why line_take() failed. */
const char *line_trouble(const struct line *l);

enum { CONSOLE_TROUBLE_BYTES = 300 };

/* What one server said of itself. */
struct report {
    char address[ADDRESS_TEXT_BYTES];
    char trouble[CONSOLE_TROUBLE_BYTES]; /* Empty if it answered. */
    /* If it did not answer, only `id`, and only if another server knows that. */
    struct wire_status status;
    uint64_t zxid;
};

struct survey {
    size_t count;
    struct report reports[COORD_SERVERS_MAX];
    struct members members; /* As the best informed server has them. */
};

/* Asks all of the command's servers at once. */
void console_survey(struct console *c, struct survey *survey);

/* As console_survey(), and then also asks the members that the command did not name. */
void console_survey_members(struct console *c, struct survey *survey);

/* Connects to the leader, or else to any server that serves unless `needs_leader`. Waits through
 * an election. Returns NULL, and logs why, if there is no such server. */
struct line *console_find(struct console *c, bool needs_leader);

struct console_request {
    struct wire_frame frame;
    bool needs_leader;
    /* Gets each frame of the answer, WIRE_DONE included if that has no error. It returns false to
     * give up, having logged why. May be NULL. */
    bool (*take)(void *context, const struct wire_frame *frame);
    void *context;
    /* Words for an error, where the server's would mislead. May be NULL, and may return that. */
    const char *(*explain)(void *context, int error);
};

/* Repeats the request while the cluster says to, or fails before any of the answer has come. */
int console_ask(struct console *c, const struct console_request *request);

/* Asks each member that serves, once. One that fails is passed over without a word. */
void console_ask_each(struct console *c, const struct console_request *request);
