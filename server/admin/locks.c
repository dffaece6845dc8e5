/* locks.c: `coordd locks`. */
#include "lib/base.h"
#include "server/admin/console.h"
#include "server/admin/row.h"
#include "server/admin/verbs.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

struct lock_list {
    GArray *users;       /* Holders and waiters, as struct wire_lock. */
    GStringChunk *texts; /* The strings that they point to. */
};

static bool add_user(void *context, const struct wire_frame *frame)
{
    struct lock_list *list = context;
    struct wire_lock user = frame->lock;

    if (frame->type != WIRE_LOCK)
        return true;
    user.path = row_keep(list->texts, user.path);
    user.host = row_keep(list->texts, user.host);
    g_array_append_val(list->users, user);
    return true;
}

/* By path, then holders before waiters, and those in the order of their turns. */
static int compare_users(const void *first, const void *second)
{
    const struct wire_lock *a = first, *b = second;
    int order = g_strcmp0((const char *)a->path.at, (const char *)b->path.at);

    if (order == 0)
        order = COMPARE(a->node, b->node);
    if (order == 0)
        order = COMPARE(a->fence == 0, b->fence == 0);
    return order != 0 ? order : COMPARE(a->serial, b->serial);
}

static void print_user(struct row *row, const struct wire_lock *user)
{
    row_text(row, "mode", bytes_of_text(user->shared ? "shared" : "exclusive"));
    row_text(row, "host", user->host);
    row_number(row, "pid", user->pid);
    row_seconds(row, "age", user->age_ms);
    row_number(row, "session", user->session);
    if (user->fence != 0)
        row_number(row, "fence", user->fence);
    if (user->is_range) {
        g_autofree char *range =
            user->end >= INT64_MAX
                ? g_strdup_printf("%" PRIu64 "-", user->start)
                : g_strdup_printf("%" PRIu64 "-%" PRIu64, user->start, user->end);
        row_text(row, "bytes", bytes_of_text(range));
    }
}

static void print_lines(const struct wire_lock *user, const struct wire_lock *end)
{
    for (struct row row = {0}; user < end; user++) {
        row_text(&row, "path", user->path);
        row_number(&row, "inode", user->node);
        row_text(&row, "state", bytes_of_text(user->fence != 0 ? "holder" : "waiter"));
        print_user(&row, user);
        row_end(&row);
    }
}

/* Prints the run of one file's holders, or waiters, that starts at `user`. Returns its end. */
static const struct wire_lock *print_array(const struct wire_lock *user,
                                           const struct wire_lock *end, uint64_t node, bool holders)
{
    putchar('[');
    for (const char *gap = ""; user < end && user->node == node && (user->fence != 0) == holders;
         user++) {
        (void)fputs(gap, stdout);
        print_user(&(struct row){.json = true}, user);
        putchar('}');
        gap = ",";
    }
    putchar(']');
    return user;
}

static void print_objects(const struct wire_lock *user, const struct wire_lock *end)
{
    for (struct row row = {.json = true}; user < end; row_end(&row)) {
        uint64_t node = user->node;

        row_text(&row, "path", user->path);
        row_number(&row, "inode", node);
        row_name(&row, "holders");
        user = print_array(user, end, node, true);
        row_name(&row, "waiters");
        user = print_array(user, end, node, false);
    }
}

static int locks(struct console *console, const struct command *command)
{
    g_autoptr(GArray) users = g_array_new(FALSE, FALSE, sizeof(struct wire_lock));
    g_autoptr(GStringChunk) texts = g_string_chunk_new(ROW_TEXTS_BYTES);
    struct lock_list list = {users, texts};
    int status =
        console_ask(console, &(struct console_request){
                                 .frame.type = WIRE_ASK_LOCKS, .take = add_user, .context = &list});

    if (status != EXIT_SUCCESS || users->len == 0)
        return status;
    g_array_sort(users, compare_users);
    const struct wire_lock *first = (const void *)users->data;
    (command->flags[FLAG_JSON] ? print_objects : print_lines)(first, first + users->len);
    return EXIT_SUCCESS;
}

int run_locks(const struct command *command)
{
    return console_run(command, locks);
}
