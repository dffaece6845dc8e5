/* sessions.c: `coordd sessions` and `coordd expire`. */
#include "lib/base.h"
#include "lib/text.h"
#include "server/admin/console.h"
#include "server/admin/verbs.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>

enum { DECIMAL = 10, HEXADECIMAL = 16, MS_A_SECOND = 1000 };

static bool print_session(void *unused, const struct wire_frame *frame)
{
    const struct wire_session *s = &frame->session;

    (void)unused;
    if (frame->type != WIRE_SESSION)
        return true;
    printf("session=%" PRIu64 " host=", s->id);
    command_print_word(s->host);
    printf(" timeout=%g locks=%" PRIu64 " ephemerals=%" PRIu64 "\n",
           (double)s->timeout_ms / MS_A_SECOND, s->locks, s->ephemerals);
    return true;
}

static int sessions(struct console *console, const struct command *command)
{
    (void)command;
    return console_ask(
        console, &(struct console_request){.frame.type = WIRE_ASK_SESSIONS, .take = print_session});
}

int run_sessions(const struct command *command)
{
    return console_run(command, sessions);
}

static int expire(struct console *console, const struct command *command)
{
    struct console_request request = {.frame.type = WIRE_EXPIRE};
    bool is_hex = g_str_has_prefix(command->operand, "0x");

    if (!g_ascii_string_to_unsigned(command->operand + (is_hex ? 2 : 0),
                                    is_hex ? HEXADECIMAL : DECIMAL, 1, UINT64_MAX,
                                    &request.frame.number, NULL))
        return command_fail(EXIT_USAGE, text_format("'%s' is no session's id: see coordd sessions",
                                                    command->operand));
    return console_ask(console, &request);
}

int run_expire(const struct command *command)
{
    return console_run(command, expire);
}
