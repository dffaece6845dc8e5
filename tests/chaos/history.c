/* The search is Wing and Gong's, with Lowe's memory of the states that led nowhere. That memory
 * holds hashes: a collision could only condemn a good history, never pass a bad one. */
#include "tests/chaos/history.h"

#include "lib/base.h"
#include "tests/chaos/path_model.h"

#include <glib.h>
#include <inttypes.h>
#include <stdbool.h>
#include <string.h>
#include <xxhash.h>

enum { QUEUE_ITEMS_MAX = 32, STATES_MAX = 5000000 };

static const char *const outcome_names[] = {"ok", "failed", "unknown", NULL};
static const char *const verb_names[] = {
    "read",        "write",      "swap",        "append",      "join",        "leave",
    "put",         "take",       "empty",       "acquire",     "increment",   "release",
    "file-read",   "file-write", "file-append", "file-remove", "file-rename", "file-lock",
    "file-unlock", "link-swap",  "dir-rename",  NULL};

struct object {
    uint64_t value, holder, highest_fence;
    uint64_t length, items[QUEUE_ITEMS_MAX];
    struct path_model paths;
};

struct pending {
    struct operation operation;
    struct walk walk;
    struct pending *next;
};

struct search {
    struct pending *first; /* What is not yet placed in the order, by start. */
    GHashTable *dead_ends;
    unsigned fewest_left;
    struct operation stuck;
};

uint64_t history_chain(uint64_t value, uint64_t item)
{
    return XXH3_64bits_withSeed(&item, sizeof item, value);
}

void history_print(FILE *file, const struct operation *o)
{
    fprintf(file, "%" PRIu64 " %" PRIu64 " %" PRIu64 " %s %s %" PRIu64 " %" PRIu64 " %s\n", o->id,
            o->start_ns, o->end_ns, outcome_names[o->outcome], verb_names[o->verb], o->a, o->b,
            o->error ? strerrorname_np(o->error) : "-");
}

static unsigned find_name(const char *const *names, const char *name)
{
    unsigned i = 0;

    while (names[i] && strcmp(names[i], name) != 0)
        i++;
    return i;
}

static bool parse(const char *line, struct operation *o)
{
    char outcome[16], verb[16];

    if (sscanf(line, "%" SCNu64 " %" SCNu64 " %" SCNu64 " %15s %15s %" SCNu64 " %" SCNu64, &o->id,
               &o->start_ns, &o->end_ns, outcome, verb, &o->a, &o->b) != 7)
        return false;
    o->outcome = find_name(outcome_names, outcome);
    o->verb = find_name(verb_names, verb);
    if (o->outcome == OUTCOME_UNKNOWN)
        o->end_ns = UINT64_MAX;
    return o->outcome < OUTCOME_COUNT && o->verb < VERB_COUNT && o->start_ns <= o->end_ns &&
           path_model_understands(o);
}

static bool replace(uint64_t *field, uint64_t expected, uint64_t next)
{
    bool was_expected = *field == expected;

    *field = next;
    return was_expected;
}

/* Returns whether the object could have answered as the operation says. */
static bool apply(struct object *object, const struct operation *o)
{
    switch (o->verb) {
    case VERB_READ:
        return object->value == o->a;
    case VERB_WRITE:
        object->value = o->a;
        return true;
    case VERB_SWAP:
        return replace(&object->value, o->a, o->b);
    case VERB_APPEND:
        object->value = history_chain(object->value, o->a);
        return true;
    case VERB_JOIN:
        object->value += history_chain(0, o->a);
        return true;
    case VERB_LEAVE:
        object->value -= history_chain(0, o->a);
        return true;
    case VERB_PUT:
        if (object->length == QUEUE_ITEMS_MAX)
            return false;
        object->items[object->length++] = o->a;
        return true;
    case VERB_TAKE:
        if (object->length == 0 || object->items[0] != o->a)
            return false;
        memmove(object->items, object->items + 1, --object->length * sizeof *object->items);
        object->items[object->length] = 0;
        return true;
    case VERB_EMPTY:
        return object->length == 0;
    case VERB_ACQUIRE:
        if (o->a <= object->highest_fence)
            return false;
        object->highest_fence = o->a;
        return replace(&object->holder, 0, o->a);
    case VERB_INCREMENT:
        return object->holder == o->a && replace(&object->value, o->b, o->b + 1);
    default:
        return replace(&object->holder, o->a, 0);
    }
}

/* The operation that ends first. Only those that start by then may come next. */
static const struct operation *most_urgent(const struct search *s)
{
    const struct operation *urgent = &s->first->operation;

    for (struct pending *p = s->first; p && p->operation.start_ns <= urgent->end_ns; p = p->next)
        if (p->operation.end_ns < urgent->end_ns)
            urgent = &p->operation;
    return urgent;
}

static enum step take_step(struct object *object, struct pending *p, unsigned guess)
{
    if (p->operation.verb >= VERB_FILE_READ)
        return path_model_step(&object->paths, &p->operation, &p->walk, guess);
    return guess == 0 && apply(object, &p->operation) ? STEP_LAST : STEP_IMPOSSIBLE;
}

static uint64_t hash_progress(const struct pending *p)
{
    return XXH3_64bits_withSeed(&p->walk, sizeof p->walk, p->operation.id);
}

static bool complete(struct search *s, const struct object *object, uint64_t placed, unsigned left);

/* Whether the history can be completed if the operation at *link takes the next step. */
static bool complete_after(struct search *s, struct pending **link, const struct object *object,
                           uint64_t placed, unsigned left)
{
    struct pending *p = *link;
    const struct walk before = p->walk;
    bool is_ok = p->operation.outcome == OUTCOME_OK;

    placed ^= hash_progress(p);
    for (unsigned guess = 0; guess < (is_ok ? 1 : PATH_GUESSES); guess++) {
        struct object after = *object;
        enum step step = take_step(&after, p, guess);

        if (step == STEP_TAKEN && complete(s, &after, placed ^ hash_progress(p), left))
            return true;
        if (step == STEP_LAST) {
            *link = p->next;
            if (complete(s, &after, placed, left - is_ok))
                return true;
            *link = p;
        }
        p->walk = before;
    }
    return false;
}

/* `placed` stands for the set of steps that led to the object; `left` counts the ok operations
 * still to finish. Those are tried first, since most unknown ones never happened. */
static bool complete(struct search *s, const struct object *object, uint64_t placed, unsigned left)
{
    uint64_t state = XXH3_64bits_withSeed(object, sizeof *object, placed);
    const struct operation *urgent;

    if (left == 0)
        return true;
    if (g_hash_table_size(s->dead_ends) >= STATES_MAX ||
        !g_hash_table_add(s->dead_ends, GSIZE_TO_POINTER(state)))
        return false;
    urgent = most_urgent(s);
    if (left < s->fewest_left) {
        s->fewest_left = left;
        s->stuck = *urgent;
    }
    for (int is_ok = 1; is_ok >= 0; is_ok--)
        for (struct pending **link = &s->first, *p;
             (p = *link) && p->operation.start_ns <= urgent->end_ns; link = &p->next)
            if ((p->operation.outcome == OUTCOME_OK) == is_ok &&
                complete_after(s, link, object, placed, left))
                return true;
    return false;
}

static int latest_first(const void *left, const void *right)
{
    const struct pending *a = left, *b = right;

    return (a->operation.start_ns < b->operation.start_ns) -
           (a->operation.start_ns > b->operation.start_ns);
}

struct judgement history_judge(FILE *file)
{
    g_autoptr(GHashTable) by_id = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) dead_ends = g_hash_table_new(NULL, NULL);
    g_autoptr(GList) all = NULL;
    struct search search = {.dead_ends = dead_ends, .fewest_left = UINT_MAX};
    struct judgement judgement = {LINEARIZABLE};
    char line[256];

    while (fgets(line, sizeof line, file)) {
        struct pending p = {0};

        if (!parse(line, &p.operation))
            return (struct judgement){.verdict = UNREADABLE};
        g_hash_table_insert(by_id, GSIZE_TO_POINTER(p.operation.id), g_memdup2(&p, sizeof p));
    }
    all = g_list_sort(g_hash_table_get_values(by_id), latest_first);
    for (GList *item = all; item; item = item->next) {
        struct pending *p = item->data;

        judgement.counts[p->operation.outcome]++;
        if (p->operation.outcome != OUTCOME_FAILED) {
            p->next = search.first;
            search.first = p;
        }
    }
    if (!complete(&search, &(struct object){.paths = path_model_at_first}, 0,
                  judgement.counts[OUTCOME_OK]))
        judgement.verdict = g_hash_table_size(dead_ends) < STATES_MAX ? NOT_LINEARIZABLE : TOO_HARD;
    judgement.stuck = search.stuck;
    return judgement;
}
