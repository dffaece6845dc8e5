/* member.c: `coordd member add` and `coordd member remove`. */
#include "lib/text.h"
#include "server/admin/console.h"
#include "server/admin/member_text.h"
#include "server/admin/verbs.h"

#include <stdlib.h>

static int add(struct console *console, const struct command *command)
{
    struct console_request request = {.frame.type = WIRE_MEMBER_ADD, .needs_leader = true};
    struct member member;
    char *error;

    if (!member_parse(command->operand, &member, &error))
        return command_fail(EXIT_USAGE, error);
    request.frame.member = (struct wire_member){
        .id = member.id,
        .observer = command->flags[FLAG_OBSERVER],
        .address = bytes_of_text(member.address),
    };
    return console_ask(console, &request);
}

int run_member_add(const struct command *command)
{
    return console_run(command, add);
}

static int remove_member(struct console *console, const struct command *command)
{
    struct console_request request = {.frame.type = WIRE_MEMBER_REMOVE, .needs_leader = true};
    struct survey before;
    uint64_t id;

    if (!text_to_number(command->operand, 1, UINT32_MAX, &id))
        return command_fail(EXIT_USAGE, text_format("'%s' is no server's id", command->operand));
    request.frame.member.id = (uint32_t)id;
    /* The leader says yes to an id that it lacks, so that a request can be repeated. */
    console_survey(console, &before);

    int status = console_ask(console, &request);
    if (status == EXIT_SUCCESS && before.members.count > 0 &&
        !members_find(&before.members, (uint32_t)id))
        return command_fail(EXIT_FAILURE,
                            text_format("server %s is not a member", command->operand));
    return status;
}

int run_member_remove(const struct command *command)
{
    return console_run(command, remove_member);
}
