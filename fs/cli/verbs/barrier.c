/* barrier.c: `coord barrier`. The directory holds, besides each party's ticket party-N:
 *   round-F    The members of the round whose first party is F, a line "N NAME" for each. One
 *              transaction makes it and checks that all are there, so rounds never overlap.
 *   done-N     That party's command has succeeded.
 *   verdict-F  Empty if all succeeded, else who did not. The first one written stands. Nobody
 *              leaves before it, so a member who is missing while there is none has died.
 * Whoever leaves sweeps up what no living party needs, but for the newest round: by that, a party
 * back from an expiry tells whether it was counted. A look lists the parties before it reads the
 * files that explain their absence. */
#include "fs/cli/io/report.h"
#include "fs/cli/read/node.h"
#include "fs/cli/run/command.h"
#include "fs/cli/verbs/verbs.h"
#include "fs/cli/wait/deadline.h"
#include "fs/cli/wait/ticket.h"
#include "fs/cli/write/batch.h"
#include "lib/base.h"
#include "lib/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PARTY "party-"
#define ROUND "round-"
#define DONE "done-"
#define VERDICT "verdict-"

enum { PARTIES_MAX = 1000, DECIMAL = 10 };
_Static_assert((int)PARTIES_MAX < (int)COORD_TXN_OPS_MAX, "a round is one transaction");

struct round {
    struct buffer text;
    size_t count;
    struct member {
        uint64_t number;
        const char *name;
    } members[PARTIES_MAX];
};

struct barrier {
    const char *name;
    size_t size;
    bool is_double;
    struct ticket ticket;
    struct sequence parties, rounds, done;
    struct round round; /* Once it has passed, its own. */
    int status;         /* Of its command. */
    bool has_timed_out; /* While waiting to leave. */
    struct buffer verdict;
};

static int read_round(int dir, uint64_t first, struct round *round)
{
    int error = node_read(dir, numbered_name(ROUND, first).text, &round->text, NULL);
    char *rest = (char *)round->text.at;

    round->count = 0;
    while (error == 0 && *rest && round->count < PARTIES_MAX) {
        char *line = strsep(&rest, "\n"), *name;
        uint64_t number = strtoull(line, &name, DECIMAL);
        if (!rest || *name != ' ')
            return -EBADMSG;
        round->members[round->count++] = (struct member){number, name + 1};
    }
    return error == 0 && round->count == 0 ? -EBADMSG : error;
}

static uint64_t last_of(const struct round *round)
{
    return round->members[round->count - 1].number;
}

static bool is_member(const struct round *round, uint64_t number)
{
    for (size_t i = 0; i < round->count; i++) {
        if (round->members[i].number == number)
            return true;
    }
    return false;
}

/* Whatever kept another's proposal from standing, or ours, calls for another look. */
static int propose(struct barrier *barrier, struct batch *batch)
{
    int error = batch_finish(batch, barrier->ticket.dir);

    return error == 0 || error_is_conflict(error) ? LOOK_AGAIN : error;
}

static int propose_round(struct barrier *barrier, const uint64_t *members)
{
    struct batch batch = {0};
    struct buffer text = {0}, name = {0};
    int error = 0;

    for (size_t i = 0; i < barrier->size && error == 0; i++) {
        struct numbered_name party = numbered_name(PARTY, members[i]);
        if ((error = node_read(barrier->ticket.dir, party.text, &name, NULL)) != 0)
            break;
        const char *words = (const char *)name.at;
        char *line =
            text_format("%" PRIu64 " %.*s\n", members[i], (int)strcspn(words, "\n"), words);
        buffer_put(&text, line, strlen(line));
        free(line);
        batch_add(&batch, COORD_OP_CHECK, party.text, (struct bytes){0});
    }
    batch_create(&batch, COORD_FILE, numbered_name(ROUND, members[0]).text, buffer_bytes(&text));
    buffer_free(&text);
    buffer_free(&name);
    if (error == 0)
        return propose(barrier, &batch);
    batch_free(&batch);
    return error == -ENOENT ? LOOK_AGAIN : error;
}

/* A party whose session has expired may come again, if no round can have counted it. */
static int come_again(struct barrier *barrier, bool may_have_counted)
{
    int loss = ticket_loss(&barrier->ticket);

    if (loss != -ELAPSED || may_have_counted)
        return loss;
    node_close(&barrier->ticket.fd);
    return LOOK_AGAIN;
}

/* Reads the only round that can have counted this party. It has no members if there is none. */
static int read_nearest_round(struct barrier *barrier)
{
    const struct ticket *ticket = &barrier->ticket;
    int error = sequence_list(&barrier->rounds, ticket->dir, ROUND);
    size_t earlier = sequence_below(&barrier->rounds, ticket->number + 1);

    barrier->round.count = 0;
    if (error != 0 || earlier == 0)
        return error;
    error = read_round(ticket->dir, barrier->rounds.at[earlier - 1], &barrier->round);
    return error == -ENOENT ? LOOK_AGAIN : error;
}

static int look_to_enter(void *context)
{
    struct barrier *barrier = context;
    struct ticket *ticket = &barrier->ticket;
    size_t placed = 0; /* The parties that are in earlier rounds, which are always the lowest. */
    int error;

    if ((error = ticket_create(ticket, bytes_of_text(barrier->name))) != 0 ||
        (error = waiter_watch(ticket->dir, "", EVENTS_OF_NAMES)) != 0 ||
        (error = sequence_list(&barrier->parties, ticket->dir, PARTY)) != 0 ||
        (error = read_nearest_round(barrier)) != 0)
        return error;
    bool is_present = sequence_contain(&barrier->parties, ticket->number);

    if (is_member(&barrier->round, ticket->number))
        return is_present || !barrier->is_double ? 0 : ticket_loss(ticket);
    if (barrier->round.count > 0)
        placed = sequence_below(&barrier->parties, last_of(&barrier->round) + 1);
    if (!is_present)
        return come_again(barrier, sequence_below(&barrier->rounds, ticket->number + 1) <
                                       barrier->rounds.count);
    /* Those who came before the last that the round needs leave the proposal to that one. */
    if (sequence_below(&barrier->parties, ticket->number + 1) < placed + barrier->size)
        return LOOK_LATER;
    return propose_round(barrier, barrier->parties.at + placed);
}

static int look_back(void *context)
{
    return read_nearest_round(context);
}

/* Until its ticket has gone, a party that gives up can still be counted. Then it has passed. */
static int give_up(struct barrier *barrier)
{
    ticket_remove(&barrier->ticket);
    int error = waiter_await(look_back, barrier);

    return error != 0 || is_member(&barrier->round, barrier->ticket.number) ? error : -EDEADLINE;
}

static struct numbered_name verdict_name(const struct barrier *barrier)
{
    return numbered_name(VERDICT, barrier->round.members[0].number);
}

/* Proposes a file on behalf of a party that is still there. Frees text, which may be NULL. */
static int propose_file(struct barrier *barrier, struct numbered_name name, char *text)
{
    struct batch batch = {0};

    batch_add_same(&batch, COORD_OP_CHECK, barrier->ticket.name, barrier->ticket.id);
    batch_create(&batch, COORD_FILE, name.text, bytes_of_text(text ? text : ""));
    free(text);
    return propose(barrier, &batch);
}

static const struct member *first_missing(const struct round *round, const struct sequence *from)
{
    for (size_t i = 0; i < round->count; i++) {
        if (!sequence_contain(from, round->members[i].number))
            return &round->members[i];
    }
    return NULL;
}

static int look_to_leave(void *context)
{
    struct barrier *barrier = context;
    const struct ticket *ticket = &barrier->ticket;
    struct numbered_name verdict = verdict_name(barrier);
    int error;

    if ((error = waiter_watch(ticket->dir, "", EVENTS_OF_NAMES)) != 0 ||
        (error = sequence_list(&barrier->parties, ticket->dir, PARTY)) != 0 ||
        (error = sequence_list(&barrier->done, ticket->dir, DONE)) != 0 ||
        (error = node_read(ticket->dir, verdict.text, &barrier->verdict, NULL)) != -ENOENT)
        return error;
    if (!sequence_contain(&barrier->parties, ticket->number))
        return ticket_loss(ticket);
    if (barrier->status != 0)
        return propose_file(
            barrier, verdict,
            text_format("%s failed with status %d", barrier->name, barrier->status));

    const struct member *dead = first_missing(&barrier->round, &barrier->parties);
    const struct member *busy = first_missing(&barrier->round, &barrier->done);
    if (dead)
        return propose_file(barrier, verdict, text_format("%s died", dead->name));
    if (!sequence_contain(&barrier->done, ticket->number))
        return propose_file(barrier, numbered_name(DONE, ticket->number), NULL);
    if (!busy)
        return propose_file(barrier, verdict, NULL);
    if (!barrier->has_timed_out)
        return LOOK_LATER;
    return propose_file(barrier, verdict, text_format("timed out waiting for %s", busy->name));
}

/* Others may be sweeping too, and what is left stays for the next, so errors do not matter. */
static void sweep(struct barrier *barrier)
{
    int dir = barrier->ticket.dir;
    struct sequence *parties = &barrier->parties;

    if (!waiter_is_connected() || sequence_list(&barrier->rounds, dir, ROUND) != 0 ||
        sequence_list(&barrier->done, dir, DONE) != 0 || sequence_list(parties, dir, PARTY) != 0)
        return;
    for (size_t i = 0; i < barrier->done.count; i++) {
        if (!sequence_contain(parties, barrier->done.at[i]))
            unlinkat(dir, numbered_name(DONE, barrier->done.at[i]).text, 0);
    }
    for (size_t i = 0; i + 1 < barrier->rounds.count; i++) {
        uint64_t first = barrier->rounds.at[i];
        if (read_round(dir, first, &barrier->round) != 0 ||
            sequence_below(parties, last_of(&barrier->round) + 1) > sequence_below(parties, first))
            continue;
        if (unlinkat(dir, numbered_name(VERDICT, first).text, 0) == 0 || errno == ENOENT)
            unlinkat(dir, numbered_name(ROUND, first).text, 0);
    }
}

/* The timeout is for each of the two waits, and not for the command between them. */
static int work_and_leave(struct barrier *barrier, const struct args *args, int timeout_ms)
{
    struct command command = {.argv = args->command};

    command_run(&command);
    barrier->status = command.status;
    deadline_restart(timeout_ms);
    int error = waiter_await(look_to_leave, barrier);
    if (error == -EDEADLINE) {
        barrier->has_timed_out = true;
        error = waiter_await(look_to_leave, barrier);
    }
    if (command.status != 0)
        return command.status;
    if (error == 0 && barrier->verdict.len > 0)
        return report_unmet("%s: %s", args->operands[0], (const char *)barrier->verdict.at);
    return report_error(error, args->operands[0]);
}

static int run_barrier(const struct args *args)
{
    static struct barrier barrier = {.ticket = {.prefix = PARTY, .fd = -1}};
    const char *path = args->operands[0], *name = args->options[OPTION_NAME];
    int timeout_ms = deadline_left_ms(0), status;

    barrier.size = args_number("N", args->operands[1], 1, PARTIES_MAX);
    barrier.is_double = args->command;
    barrier.name = name ? name : ticket_own_name();
    args_check_name(barrier.name);
    if ((barrier.ticket.dir = waiter_open_directory(path)) < 0)
        return report_error(barrier.ticket.dir, path);

    int error = waiter_await(look_to_enter, &barrier);
    if (error == -EDEADLINE && !barrier.is_double)
        error = give_up(&barrier);
    if (error == 0 && barrier.round.count != barrier.size)
        status = report_unmet("%s: the others wait for %zu parties, not %zu", path,
                              barrier.round.count, barrier.size);
    else if (error == 0 && args->command)
        status = work_and_leave(&barrier, args, timeout_ms);
    else
        status = report_error(error, path);
    ticket_remove(&barrier.ticket);
    sweep(&barrier);
    return status;
}

const struct verb verb_barrier = {
    .name = "barrier",
    .run = run_barrier,
    .synopsis = "DIR N [-- CMD...]",
    .options = TAKES_COMMON | TAKES(TIMEOUT) | TAKES(NAME),
    .operands_min = 2,
    .operands_max = 2,
    .command = COMMAND_OPTIONAL,
    .summary = "Wait for N parties; with a command, enter and leave together",
    .details = "Party N+1 starts the next round. If a party dies or fails inside, the rest finish\n"
               "their commands, exit 1 and name it. --timeout is for each of the two waits.",
    .example = "coord barrier /coord/barriers/nightly 3 -- ./snapshot-my-shard",
};
