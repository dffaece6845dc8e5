/* console.c: finds the server to ask, and asks again where that is right. */
#include "server/admin/console_private.h"

#include "lib/base.h"
#include "lib/text.h"

#include <glib.h>

enum { SURVEY_MS = 2000, RETRY_US = 50000, CHANGE_PATIENCE_MS = 60000 };

int console_run(const struct command *command,
                int (*verb)(struct console *console, const struct command *command))
{
    struct console c = {0};
    char *error = NULL;

    if (!address_list_parse(command->servers, &c.servers, &error))
        return command_fail(EXIT_USAGE, error);
    if (!command->flags[FLAG_KEYS] && !command->flags[FLAG_INSECURE] &&
        !address_is_socket(&c.servers.at[0]))
        return command_fail(EXIT_USAGE,
                            text_format("TCP needs --keys DIR or an explicit --insecure"));
    if (!tls_keys_for(&c.servers.at[0], command->flags[FLAG_KEYS], command->flags[FLAG_INSECURE],
                      &c.keys, &error))
        return command_fail(EXIT_USAGE, error);
    if (c.keys)
        tls_keys_warn_of_expiry(c.keys);
    sem_init(&c.wakeup, 0, 0);
    c.hub = hub_new(&console_hub_handlers, &c);

    int status = verb(&c, command);
    hub_unlock(c.hub);
    hub_free(c.hub);
    tls_keys_release(c.keys);
    return status;
}

static void take_members(struct bytes payload, uint64_t learners, struct members *members)
{
    struct reader r = reader_of(payload);

    for (members->count = 0; reader_has_more(&r) && members->count < COORD_SERVERS_MAX;) {
        struct member *member = &members->at[members->count++];
        struct wire_member wire;

        wire_member_take(&r, &wire);
        *member = (struct member){wire.id, wire.observer ? MEMBER_OBSERVER : MEMBER_VOTER, ""};
        if (learners >> (member - members->at) & 1)
            member->kind = MEMBER_LEARNER;
        if (wire.address.len > 0)
            memcpy(member->address, wire.address.at,
                   MIN(wire.address.len, (size_t)MEMBER_ADDRESS_BYTES_MAX));
    }
}

static void take_report(struct line *l, int64_t until_ms, struct report *r, struct members *members)
{
    struct wire_frame frame;

    while (line_take(l, &frame, until_ms)) {
        if (frame.type == WIRE_DONE)
            return;
        if (frame.type == WIRE_MEMBERS) {
            take_members(frame.payload, r->status.learners, members);
        } else if (frame.type == WIRE_STATUS) {
            r->status = frame.status;
            r->status.rules = MAX(frame.status.rules, COORD_RULES_FIRST);
            r->status.speaks = MAX(frame.status.speaks, COORD_RULES_FIRST);
            r->zxid = frame.zxid;
        }
    }
    r->status.role = WIRE_ELECTING;
    g_strlcpy(r->trouble, line_trouble(l), sizeof r->trouble);
}

static void name_the_silent(struct survey *survey)
{
    for (struct report *r = survey->reports; r < survey->reports + survey->count; r++) {
        for (uint32_t i = 0; r->status.id == 0 && i < survey->members.count; i++) {
            if (strcmp(survey->members.at[i].address, r->address) == 0)
                r->status.id = survey->members.at[i].id;
        }
    }
}

void console_survey(struct console *c, struct survey *survey)
{
    struct line *lines[COORD_SERVERS_MAX];
    uint64_t best_zxid = 0;

    console_resolve(c);
    int64_t until_ms = clock_now_ms() + SURVEY_MS;
    *survey = (struct survey){.count = c->servers.count};
    for (size_t i = 0; i < survey->count; i++) {
        lines[i] = line_open(c, c->servers.at[i].text);
        line_put(lines[i], &(struct wire_frame){.type = WIRE_ASK_STATUS});
    }
    for (size_t i = 0; i < survey->count; i++) {
        struct report *r = &survey->reports[i];
        struct members members = {0};

        g_strlcpy(r->address, c->servers.at[i].text, sizeof r->address);
        take_report(lines[i], until_ms, r, &members);
        line_close(lines[i]);
        if (members.count > 0 && r->zxid >= best_zxid) {
            survey->members = members;
            best_zxid = r->zxid;
        }
    }
    name_the_silent(survey);
}

static const char *choose(const struct survey *survey, bool needs_leader)
{
    const char *chosen = NULL;

    for (const struct report *r = survey->reports; r < survey->reports + survey->count; r++) {
        if (r->status.role == WIRE_LEADER)
            return r->address;
        if (r->status.role != WIRE_ELECTING && !needs_leader)
            chosen = r->address;
    }
    return chosen;
}

/* The leader may be one that the user did not name, and the one named may be about to leave. */
static void learn_member(struct address_list *servers, const struct member *member)
{
    g_autofree char *error = NULL;

    for (size_t i = 0; i < servers->count; i++) {
        if (strcmp(servers->at[i].text, member->address) == 0)
            return;
    }
    if (servers->count < COUNT(servers->at) &&
        address_parse(member->address, &servers->at[servers->count], &error))
        servers->count++;
}

void console_survey_members(struct console *c, struct survey *survey)
{
    console_survey(c, survey);
    for (uint32_t i = 0; i < survey->members.count; i++)
        learn_member(&c->servers, &survey->members.at[i]);
    if (c->servers.count > survey->count)
        console_survey(c, survey);
}

static void pause_briefly(struct console *c)
{
    hub_unlock(c->hub);
    g_usleep(RETRY_US);
    hub_lock(c->hub);
}

struct line *console_find(struct console *c, bool needs_leader)
{
    struct survey survey;

    for (int64_t until_ms = clock_now_ms() + CONSOLE_PATIENCE_MS;; pause_briefly(c)) {
        console_survey(c, &survey);
        for (uint32_t i = 0; i < survey.members.count; i++)
            learn_member(&c->servers, &survey.members.at[i]);

        const char *address = choose(&survey, needs_leader);
        if (address)
            return line_open(c, address);
        if (survey.members.count == 0) {
            log_line("no server can be reached: %s: %s", survey.reports[0].address,
                     survey.reports[0].trouble);
            return NULL;
        }
        if (clock_now_ms() >= until_ms) {
            log_line("the cluster has no leader: see coordd status");
            return NULL;
        }
    }
}

/* Returns an exit status, or -1 to try again. Unless it was logged, *why says what went wrong. */
static int ask_once(struct line *l, const struct console_request *request, char **why)
{
    struct wire_frame frame;
    bool has_begun = false;

    line_put(l, &request->frame);
    for (; line_take(l, &frame, clock_now_ms() + CONSOLE_PATIENCE_MS); has_begun = true) {
        if (frame.type == WIRE_DONE && frame.error != 0) {
            const char *own =
                request->explain ? request->explain(request->context, frame.error) : NULL;

            *why = !own && frame.text.len > 0
                       ? g_strndup((const char *)frame.text.at, frame.text.len)
                       : g_strdup(own ? own : strerror(-frame.error));
            return frame.error == -EINPROGRESS || frame.error == -EREMOTE ? -1 : EXIT_FAILURE;
        }
        if (request->take && !request->take(request->context, &frame))
            return EXIT_FAILURE;
        if (frame.type == WIRE_DONE)
            return EXIT_SUCCESS;
    }
    *why = text_format("lost the server: %s", line_trouble(l));
    return has_begun ? EXIT_NO_SERVICE : -1;
}

int console_ask(struct console *c, const struct console_request *request)
{
    int patience_ms = request->needs_leader ? CHANGE_PATIENCE_MS : CONSOLE_PATIENCE_MS;

    for (int64_t until_ms = clock_now_ms() + patience_ms;; pause_briefly(c)) {
        struct line *l = console_find(c, request->needs_leader);
        g_autofree char *why = NULL;

        if (!l)
            return EXIT_NO_SERVICE;

        int status = ask_once(l, request, &why);
        line_close(l);
        if (status < 0 && clock_now_ms() < until_ms)
            continue;
        if (why)
            log_line("%s%s", status < 0 ? "gave up, with the outcome unknown: " : "", why);
        return status < 0 ? EXIT_NO_SERVICE : status;
    }
}

void console_ask_each(struct console *c, const struct console_request *request)
{
    struct survey survey;

    console_survey_members(c, &survey);
    for (const struct report *r = survey.reports; r < survey.reports + survey.count; r++) {
        g_autofree char *why = NULL;

        if (r->status.role == WIRE_ELECTING)
            continue;
        struct line *l = line_open(c, r->address);
        ask_once(l, request, &why);
        line_close(l);
    }
}
