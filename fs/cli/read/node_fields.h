/* node_fields.h: the fields that stat and tree tell of a node, as text or as JSON. */
#pragma once

#include <coord/node.h>

#include <sys/stat.h>

enum { NODE_COUNTERS = 5 };

struct node_fields {
    struct stat stat;
    bool has_counters; /* Symlinks, and nodes that we may not read, have no attributes. */
    uint64_t counters[NODE_COUNTERS];
    uint64_t ttl_ms;           /* 0 unless it is timed. */
    struct buffer owner, lock; /* The texts of those attributes, or empty. */
};

struct printer {
    bool json;
    const char *only; /* The one field to print, without its name, or NULL. */
    unsigned printed; /* Counts the fields of this node that have been printed. */
};

/* Reads all fields but `lock`, from one version of the node. */
int node_fields_read(int fd, struct node_fields *fields);

/* Takes them from the stat of a file that has no owner. */
void node_fields_of_file(const struct coord_stat *file, struct node_fields *fields);

/* Prints all fields but `lock`, and leaves a JSON object open for more fields. */
void node_fields_print(struct printer *out, const char *path, const struct node_fields *fields);
void node_fields_print_field(struct printer *out, const char *name, struct bytes value,
                             bool is_number);

struct bytes without_newline(struct bytes text);
