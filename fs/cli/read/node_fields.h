/* node_fields.h: the fields that stat and tree tell of a node, as text or as JSON. */
#pragma once

#include <coord/bytes.h>

#include <sys/stat.h>

enum { NODE_COUNTERS = 5 };

struct node_fields {
    struct stat stat;
    bool has_counters; /* Symlinks, and nodes that we may not read, have no attributes. */
    uint64_t counters[NODE_COUNTERS];
    uint64_t ttl_ms;           /* 0 unless it is timed. */
    struct buffer owner, lock; /* Empty if there is none. */
};

struct printer {
    bool json;
    const char *only; /* The one field to print, without its name, or NULL. */
    unsigned printed;
};

/* Reads all but the lock. */
int node_fields_read(int fd, struct node_fields *fields);

/* Prints all but the lock, and leaves a JSON object open for more fields. */
void node_fields_print(struct printer *out, const char *path, const struct node_fields *fields);
void node_fields_print_field(struct printer *out, const char *name, struct bytes value,
                             bool is_number);

struct bytes without_newline(struct bytes text);
