/* barrier.c: `coord barrier`. A generation is one group of N parties that pass together. Besides
 * each party's ticket, party-N, the directory contains:
 *   round-F    The members of the generation whose first party is F, a line "N NAME" for each. One
 *              transaction makes it and checks that all are there, so generations never overlap.
 *   done-N     That party's command has succeeded.
 *   verdict-F  Empty if all succeeded, else who did not. The first one written stands. Nobody
 *              leaves before it, so a member who is missing while there is none has died.
 * Whoever leaves removes the files that no living party needs. The newest generation stays, so that
 * a party back from an expiry can tell whether it was counted. A look lists the parties before it
 * reads the files that explain their absence. */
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
#define GENERATION "round-"
#define DONE "done-"
#define VERDICT "verdict-"

enum { PARTIES_MAX = 1000, DECIMAL = 10 };
_Static_assert((int)PARTIES_MAX < (int)COORD_TXN_OPS_MAX, "a generation is one transaction");

struct generation {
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
    struct sequence parties, generations, done;
    /* The generation that was read last: after entering, this party's own. */
    struct generation generation;
    int status;         /* The exit status of this party's command. */
    bool has_timed_out; /* The deadline passed while this party waited to leave. */
    struct buffer verdict;
};

static int read_generation(int dir, uint64_t first, struct generation *generation)
{
    int error = node_read(dir, numbered_name(GENERATION, first).text, &generation->text, NULL);
    char *rest = (char *)generation->text.at;

    generation->count = 0;
    while (error == 0 && *rest && generation->count < PARTIES_MAX) {
        char *line = strsep(&rest, "\n"), *name;
        uint64_t number = strtoull(line, &name, DECIMAL);
        if (!rest || *name != ' ')
            return -EBADMSG;
        generation->members[generation->count++] = (struct member){number, name + 1};
    }
    return error == 0 && generation->count == 0 ? -EBADMSG : error;
}

static uint64_t last_of(const struct generation *generation)
{
    return generation->members[generation->count - 1].number;
}

static bool is_member(const struct generation *generation, uint64_t number)
{
    for (size_t i = 0; i < generation->count; i++) {
        if (generation->members[i].number == number)
            return true;
    }
    return false;
}

/* Commits the batch. Whether that or a rival's proposal took effect, the next look finds out. */
static int propose(struct barrier *barrier, struct batch *batch)
{
    int error = batch_finish(batch, barrier->ticket.dir);

    return error == 0 || error_is_conflict(error) ? LOOK_AGAIN : error;
}

static int propose_generation(struct barrier *barrier, const uint64_t *members)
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
    batch_create(&batch, COORD_FILE, numbered_name(GENERATION, members[0]).text,
                 buffer_bytes(&text));
    buffer_free(&text);
    buffer_free(&name);
    if (error == 0)
        return propose(barrier, &batch);
    batch_free(&batch);
    return error == -ENOENT ? LOOK_AGAIN : error;
}

/* A party whose session has expired may come again, if no generation can have counted it. */
static int come_again(struct barrier *barrier, bool may_have_counted)
{
    int loss = ticket_loss(&barrier->ticket);

    if (loss != -ELAPSED || may_have_counted)
        return loss;
    node_close(&barrier->ticket.fd);
    return LOOK_AGAIN;
}

/* Reads the only generation that can have counted this party. It has no members if there is none.
 */
static int read_nearest_generation(struct barrier *barrier)
{
    const struct ticket *ticket = &barrier->ticket;
    int error = sequence_list(&barrier->generations, ticket->dir, GENERATION);
    size_t earlier = sequence_below(&barrier->generations, ticket->number + 1);

    barrier->generation.count = 0;
    if (error != 0 || earlier == 0)
        return error;
    error =
        read_generation(ticket->dir, barrier->generations.at[earlier - 1], &barrier->generation);
    return error == -ENOENT ? LOOK_AGAIN : error;
}

static int look_to_enter(void *context)
{
    struct barrier *barrier = context;
    struct ticket *ticket = &barrier->ticket;
    size_t passed =
        0; /* The parties that are in earlier generations, which are always the lowest. */
    int error;

    if ((error = ticket_create(ticket, bytes_of_text(barrier->name))) != 0 ||
        (error = waiter_watch(ticket->dir, "", EVENTS_OF_NAMES)) != 0 ||
        (error = sequence_list(&barrier->parties, ticket->dir, PARTY)) != 0 ||
        (error = read_nearest_generation(barrier)) != 0)
        return error;
    bool is_present = sequence_contains(&barrier->parties, ticket->number);

    if (is_member(&barrier->generation, ticket->number))
        return is_present || !barrier->is_double ? 0 : ticket_loss(ticket);
    if (barrier->generation.count > 0)
        passed = sequence_below(&barrier->parties, last_of(&barrier->generation) + 1);
    if (!is_present)
        return come_again(barrier, sequence_below(&barrier->generations, ticket->number + 1) <
                                       barrier->generations.count);
    /* Only a party that fills the generation, or came later, proposes it. */
    if (sequence_below(&barrier->parties, ticket->number + 1) < passed + barrier->size)
        return LOOK_LATER;
    return propose_generation(barrier, barrier->parties.at + passed);
}

static int look_back(void *context)
{
    return read_nearest_generation(context);
}

/* Until its ticket has gone, a party that gives up can still be counted. Then it has passed. */
static int give_up(struct barrier *barrier)
{
    ticket_remove(&barrier->ticket);
    int error = waiter_await(look_back, barrier);

    return error != 0 || is_member(&barrier->generation, barrier->ticket.number) ? error
                                                                                 : -EDEADLINE;
}

static struct numbered_name verdict_name(const struct barrier *barrier)
{
    return numbered_name(VERDICT, barrier->generation.members[0].number);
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

static const struct member *first_missing(const struct generation *generation,
                                          const struct sequence *from)
{
    for (size_t i = 0; i < generation->count; i++) {
        if (!sequence_contains(from, generation->members[i].number))
            return &generation->members[i];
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
    if (!sequence_contains(&barrier->parties, ticket->number))
        return ticket_loss(ticket);
    if (barrier->status != 0)
        return propose_file(
            barrier, verdict,
            text_format("%s failed with status %d", barrier->name, barrier->status));

    const struct member *dead = first_missing(&barrier->generation, &barrier->parties);
    const struct member *busy = first_missing(&barrier->generation, &barrier->done);
    if (dead)
        return propose_file(barrier, verdict, text_format("%s died", dead->name));
    if (!sequence_contains(&barrier->done, ticket->number))
        return propose_file(barrier, numbered_name(DONE, ticket->number), NULL);
    if (!busy)
        return propose_file(barrier, verdict, NULL);
    if (!barrier->has_timed_out)
        return LOOK_LATER;
    return propose_file(barrier, verdict, text_format("timed out waiting for %s", busy->name));
}

/* Removes the files that no living party needs. Others may be doing the same, and what is left
 * stays for the next party, so errors do not matter. */
static void sweep(struct barrier *barrier)
{
    int dir = barrier->ticket.dir;
    struct sequence *parties = &barrier->parties;

    if (!waiter_is_connected() || sequence_list(&barrier->generations, dir, GENERATION) != 0 ||
        sequence_list(&barrier->done, dir, DONE) != 0 || sequence_list(parties, dir, PARTY) != 0)
        return;
    for (size_t i = 0; i < barrier->done.count; i++) {
        if (!sequence_contains(parties, barrier->done.at[i]))
            unlinkat(dir, numbered_name(DONE, barrier->done.at[i]).text, 0);
    }
    for (size_t i = 0; i + 1 < barrier->generations.count; i++) {
        uint64_t first = barrier->generations.at[i];
        if (read_generation(dir, first, &barrier->generation) != 0 ||
            sequence_below(parties, last_of(&barrier->generation) + 1) >
                sequence_below(parties, first))
            continue;
        if (unlinkat(dir, numbered_name(VERDICT, first).text, 0) == 0 || errno == ENOENT)
            unlinkat(dir, numbered_name(GENERATION, first).text, 0);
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
    if (error == 0 && barrier.generation.count != barrier.size)
        status = report_unmet("%s: the others wait for %zu parties, not %zu", path,
                              barrier.generation.count, barrier.size);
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
    .summary = "Wait until N callers have arrived",
    .details = "Later callers wait for the next N. With CMD, all run it and then wait for each\n"
               "other again. If one dies or fails, the others exit 1 and name it. --timeout\n"
               "applies to each of the two waits.",
    .example = "coord barrier /coord/barriers/nightly 3 -- ./snapshot-my-shard",
};
