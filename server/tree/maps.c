/* maps.c: sets, maps, pairs and name tables, as thin wrappers of Judy arrays. */
#include "server/tree/maps.h"

#include <coord/limits.h>

#include "lib/base.h"

#include <Judy.h>

_Static_assert(sizeof(Word_t) == sizeof(uint64_t), "our 64-bit numbers fit Judy's keys");

static bool changed(int result)
{
    if (result == JERR)
        allocated(NULL);
    return result == 1;
}

static void **slot_of(PPvoid_t slot)
{
    return allocated(slot == PPJERR ? NULL : slot);
}

bool set_add(struct set *s, uint64_t key)
{
    return changed(Judy1Set(&s->judy, key, PJE0));
}

bool set_remove(struct set *s, uint64_t key)
{
    return changed(Judy1Unset(&s->judy, key, PJE0));
}

bool set_has(const struct set *s, uint64_t key)
{
    return Judy1Test(s->judy, key, PJE0) == 1;
}

bool set_seek(const struct set *s, uint64_t *key)
{
    return Judy1First(s->judy, key, PJE0) == 1;
}

uint64_t set_count(const struct set *s)
{
    return Judy1Count(s->judy, 0, UINT64_MAX, PJE0);
}

void set_free(struct set *s)
{
    Judy1FreeArray(&s->judy, PJE0);
}

void *map_get(const struct map *m, uint64_t key)
{
    void **slot = JudyLGet(m->judy, key, PJE0);
    return slot ? *slot : NULL;
}

void *map_put(struct map *m, uint64_t key, void *value)
{
    void **slot = slot_of(JudyLIns(&m->judy, key, PJE0));
    void *before = *slot;

    *slot = value;
    if (!value)
        changed(JudyLDel(&m->judy, key, PJE0));
    return before;
}

void *map_seek(const struct map *m, uint64_t *key)
{
    void **slot = JudyLFirst(m->judy, key, PJE0);
    return slot ? *slot : NULL;
}

void map_free(struct map *m, void (*free_value)(void *))
{
    Word_t key = 0;

    for (void **slot = JudyLFirst(m->judy, &key, PJE0); slot && free_value;
         slot = JudyLNext(m->judy, &key, PJE0))
        free_value(*slot);
    JudyLFreeArray(&m->judy, PJE0);
}

bool pairs_add(struct pairs *p, uint64_t first, uint64_t second)
{
    return changed(Judy1Set(slot_of(JudyLIns(&p->firsts.judy, first, PJE0)), second, PJE0));
}

bool pairs_remove(struct pairs *p, uint64_t first, uint64_t second)
{
    struct set seconds = {map_get(&p->firsts, first)};

    if (!set_remove(&seconds, second))
        return false;
    map_put(&p->firsts, first, seconds.judy);
    return true;
}

uint64_t pairs_next(const struct pairs *p, uint64_t first, uint64_t after)
{
    return Judy1Next(map_get(&p->firsts, first), &after, PJE0) == 1 ? after : 0;
}

uint64_t pairs_count(const struct pairs *p, uint64_t first)
{
    return set_count(&(struct set){map_get(&p->firsts, first)});
}

bool pairs_seek(const struct pairs *p, uint64_t *first)
{
    return map_seek(&p->firsts, first) != NULL;
}

static void free_seconds(void *judy)
{
    set_free(&(struct set){judy});
}

void pairs_free(struct pairs *p)
{
    map_free(&p->firsts, free_seconds);
}

/* Judy writes its keys a word at a time. */
struct name_key {
    uint8_t text[COORD_NAME_BYTES_MAX + 1 + sizeof(Word_t)];
};

/* Returns whether the key is the whole name. */
static bool key_of(struct name_key *key, struct bytes name)
{
    size_t len = MIN(name.len, (size_t)COORD_NAME_BYTES_MAX);

    if (len > 0)
        memcpy(key->text, name.at, len);
    key->text[len] = '\0';
    return strlen((const char *)key->text) == name.len;
}

uint64_t names_get(const struct names *n, struct bytes name)
{
    struct name_key key;
    const Word_t *slot = key_of(&key, name) ? (Word_t *)JudySLGet(n->judy, key.text, PJE0) : NULL;
    return slot ? *slot : 0;
}

uint64_t names_next(const struct names *n, struct bytes after)
{
    struct name_key key;
    key_of(&key, after);
    const Word_t *slot = (Word_t *)JudySLNext(n->judy, key.text, PJE0);
    return slot ? *slot : 0;
}

void names_put(struct names *n, struct bytes name, uint64_t value)
{
    struct name_key key;

    INVARIANT(key_of(&key, name));
    if (value)
        *(Word_t *)slot_of(JudySLIns(&n->judy, key.text, PJE0)) = value;
    else
        changed(JudySLDel(&n->judy, key.text, PJE0));
}

void names_each(const struct names *n, void (*visit)(void *context, struct bytes name),
                void *context)
{
    struct name_key key = {0};

    while (JudySLNext(n->judy, key.text, PJE0))
        visit(context, bytes_of_text((const char *)key.text));
}

void names_free(struct names *n)
{
    JudySLFreeArray(&n->judy, PJE0);
}
