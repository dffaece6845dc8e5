/* facts.h: the fields that stat and tree tell of a node, as text or as JSON. */
#pragma once

#include <coord/bytes.h>

#include <sys/stat.h>

enum { FACTS_COUNTERS = 5 };

struct facts {
    struct stat stat;
    bool has_counters; /* Symlinks, and nodes that we may not read, have no attributes. */
    uint64_t counters[FACTS_COUNTERS];
    struct buffer owner, lock; /* Empty if there is none. */
};

struct printer {
    bool json;
    const char *only; /* The one field to print, without its name, or NULL. */
    unsigned printed;
};

/* Reads all but the lock. */
int facts_read(int fd, struct facts *facts);

/* Prints all but the lock, and leaves a JSON object open for more fields. */
void facts_print(struct printer *out, const char *path, const struct facts *facts);
void facts_print_field(struct printer *out, const char *name, struct bytes value, bool is_number);

struct bytes without_newline(struct bytes text);
