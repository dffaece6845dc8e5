/* control.h: the questions that a mount's @status answers (see fs/control.h). */
#pragma once

#include <coord/past.h>
#include <coord/session.h>

/* All zeroes is an empty answer. `answer` borrows from the two buffers. */
struct control_answer {
    struct coord_answer answer;
    struct buffer reply, scratch;
};

/* Asks about the history. Returns the error of the call, or else that of the answer. */
int control_ask_past(int status_fd, const struct coord_past_query *query, struct control_answer *a);
/* Asks for the directory as the servers have it, with the child `name`, or with "" all children.
 * Returns as control_ask_past() does. */
int control_list(int dir, const char *name, struct control_answer *a);
/* The child of that name in a listing, if it is a file that came with its data. Else NULL. */
const struct coord_entry *control_listed_file(const struct control_answer *a, const char *name);
void control_answer_free(struct control_answer *a);
