/* status.c: `coordd status`. */
#include "lib/base.h"
#include "server/admin/console.h"
#include "server/admin/verbs.h"

#include <inttypes.h>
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

static int status(struct console *console, const struct command *command)
{
    struct survey survey;
    size_t serving = 0;

    (void)command;
    console_survey(console, &survey);
    for (const struct report *r = survey.reports; r < survey.reports + survey.count; r++) {
        printf("id=%u addr=%s role=%s zxid=%" PRIu64 " rules=%u speaks=%u\n", r->status.id,
               r->address, role_name(r), r->zxid, r->status.rules, r->status.speaks);
        serving += r->status.role != WIRE_ELECTING;
    }
    (void)fflush(stdout);
    for (const struct report *r = survey.reports; r < survey.reports + survey.count; r++) {
        if (r->trouble[0] != '\0')
            log_line("%s: %s", r->address, r->trouble);
    }
    if (serving == 0)
        return EXIT_NO_SERVICE;
    return serving == survey.count ? EXIT_SUCCESS : EXIT_FAILURE;
}

int run_status(const struct command *command)
{
    return console_run(command, status);
}
