/* carrier.h: turns a graph of structs into bytes, or those bytes into the graph. One list of fields
 * serves both directions, and names values, never layouts. */
#pragma once

#include <coord/bytes.h>
#include <glib.h>

/* Raise it when a release changes what is carried, and keep reading the last release's. */
enum { CARRIER_VERSION = 1 };

struct carrier {
    bool loads;
    uint32_t version;
    struct buffer out;
    struct reader in;
    /* While saving: the number of each object, by its address. The first is 1. */
    GHashTable *numbers;
    GArray *objects, *repairs;
    void *context; /* For the repairs. */
};

typedef void carry_function(struct carrier *c, void *object);

void carrier_begin_saving(struct carrier *c);
/* Borrows the bytes. Returns false if their version is unknown. */
bool carrier_begin_loading(struct carrier *c, struct bytes saved);
/* Carries all that pointers lead to, and runs the repairs. Returns false if the bytes were damaged.
 * After saving, the caller owns c->out. */
bool carrier_finish(struct carrier *c);

/* Declares an object that exists before loading too, so that pointers may lead to it. `carry` may
 * be NULL. */
void carry_anchor(struct carrier *c, void *object, carry_function *carry);
/* When loading, calls `repair` once every object has its fields. */
void carry_repair(struct carrier *c, carry_function *repair, void *object);

void carry_number(struct carrier *c, void *field, size_t size);
/* Returns the count that was saved. */
size_t carry_count(struct carrier *c, size_t count);
void carry_buffer(struct carrier *c, struct buffer *buffer);
/* carry_text(), carry_array() and carry_pointer() carry NULL too. A loaded object starts as
 * zeroes. */
void carry_text(struct carrier *c, char **text);
void carry_array(struct carrier *c, GArray **array, size_t size, carry_function *carry);
void carry_pointer(struct carrier *c, void *pointer, size_t size, carry_function *carry);
/* A queue of objects that have their links within them. */
void carry_queue(struct carrier *c, GQueue *queue, size_t link_at, size_t size,
                 carry_function *carry);
/* Carries the table's values, and leaves it to their repairs to enter them. */
void carry_values(struct carrier *c, GHashTable *table, size_t size, carry_function *carry);

/* Defines carry_NAME() from a list of F(field, HOW, ...). The list must have every field, in the
 * struct's order: the compiler reports a forgotten one as a missing initializer. */
#define CARRIER(name, FIELDS) CARRIER_OF_TYPE(name, struct name, FIELDS)
#define CARRIER_OF_TYPE(name, type, FIELDS)                   \
    static void carry_##name(struct carrier *c, void *object) \
    {                                                         \
        typeof(type) *x = object;                             \
        (void)sizeof((type){FIELDS(FIELD_VALUE)});            \
        FIELDS(FIELD_CARRIED)                                 \
    }
#define FIELD_VALUE(field, ...) x->field,
#define FIELD_CARRIED(field, how, ...) CARRY_##how(x->field, ##__VA_ARGS__);

#define CARRY_NUMBER(f) ((void)sizeof((f) % 2), carry_number(c, &(f), sizeof(f)))
#define CARRY_TEXT(f) carry_text(c, (char **)&(f))
#define CARRY_PART(f, name) carry_##name(c, &(f))
#define CARRY_ARRAY(f, type, name) carry_array(c, &(f), sizeof(type), carry_##name)
#define CARRY_POINTER(f, name) \
    carry_pointer(c, &(f), sizeof *(1 ? (f) : (struct name *)0), carry_##name)
#define CARRY_ANCHOR(f) carry_pointer(c, &(f), 0, NULL)
#define CARRY_QUEUE(f, name, link) \
    carry_queue(c, &(f), offsetof(struct name, link), sizeof(struct name), carry_##name)
#define CARRY_LINK(f) ((f).data = x)
#define CARRY_VALUES(f, name) carry_values(c, f, sizeof(struct name), carry_##name)
/* A function that is given the whole struct carries the field, or rebuilds it at the end. */
#define CARRY_BY(f, function) function(c, x)
#define CARRY_REPAIR(f, function) carry_repair(c, function, x)
/* For a field that is not carried: the loader makes it anew, or it is empty whenever the graph is
 * saved. */
#define CARRY_FRESH(f) (void)c
