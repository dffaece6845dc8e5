/* status.c: `coordd status` and `coordd member list`. */
#include "lib/base.h"
#include "server/admin/console.h"
#include "server/admin/row.h"
#include "server/admin/verbs.h"

#include <stdio.h>
#include <stdlib.h>

static const char *role_name(const struct report *r)
{
    static const char *const names[] = {[WIRE_ELECTING] = "electing",
                                        [WIRE_LEADER] = "leader",
                                        [WIRE_FOLLOWER] = "follower",
                                        [WIRE_OBSERVER] = "observer"};

    if (r->trouble[0] != '\0')
        return "down";
    return names[r->status.role < COUNT(names) ? r->status.role : WIRE_ELECTING];
}

/* `kind` may be NULL. */
static void print_server(struct row *row, const struct report *r, const char *kind)
{
    row_number(row, "id", r->status.id);
    row_text(row, "addr", bytes_of_text(r->address));
    if (kind)
        row_text(row, "kind", bytes_of_text(kind));
    row_text(row, "role", bytes_of_text(role_name(r)));
    row_number(row, "zxid", r->zxid);
    row_number(row, "rules", r->status.rules);
    row_number(row, "speaks", r->status.speaks);
    row_end(row);
}

static void log_troubles(const struct survey *survey)
{
    (void)fflush(stdout);
    for (const struct report *r = survey->reports; r < survey->reports + survey->count; r++) {
        if (r->trouble[0] != '\0')
            log_line("%s: %s", r->address, r->trouble);
    }
}

static int status(struct console *console, const struct command *command)
{
    struct row row = {.json = command->flags[FLAG_JSON]};
    struct survey survey;
    size_t serving = 0;

    console_survey(console, &survey);
    for (const struct report *r = survey.reports; r < survey.reports + survey.count; r++) {
        print_server(&row, r, NULL);
        serving += r->status.role != WIRE_ELECTING;
    }
    log_troubles(&survey);
    if (serving == 0)
        return EXIT_NO_SERVICE;
    return serving == survey.count ? EXIT_SUCCESS : EXIT_FAILURE;
}

int run_status(const struct command *command)
{
    return console_run(command, status);
}

/* A member that has not answered gets a report that says so. */
static struct report report_of(const struct survey *survey, const struct member *member)
{
    struct report found = {.status.id = member->id, .trouble = "no answer"};

    for (const struct report *r = survey->reports; r < survey->reports + survey->count; r++) {
        if (r->status.id == member->id && r->trouble[0] == '\0')
            found = *r;
    }
    if (member->address[0] != '\0')
        g_strlcpy(found.address, member->address, sizeof found.address);
    return found;
}

static int member_list(struct console *console, const struct command *command)
{
    static const char *const kinds[] = {
        [MEMBER_VOTER] = "voter", [MEMBER_OBSERVER] = "observer", [MEMBER_LEARNER] = "learner"};
    struct row row = {.json = command->flags[FLAG_JSON]};
    struct survey survey;

    console_survey_members(console, &survey);
    for (uint32_t i = 0; i < survey.members.count; i++) {
        const struct member *member = &survey.members.at[i];
        struct report report = report_of(&survey, member);

        print_server(&row, &report, kinds[member->kind]);
    }
    if (survey.members.count > 0)
        return EXIT_SUCCESS;
    log_troubles(&survey);
    return EXIT_NO_SERVICE;
}

int run_member_list(const struct command *command)
{
    return console_run(command, member_list);
}
