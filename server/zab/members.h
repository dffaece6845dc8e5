/* members.h: who is in a cluster. The list is replicated state: it travels in the log, and the
 * newest one that a server has is in force there, committed or not. */
#pragma once

#include <coord/bytes.h>
#include <coord/limits.h>

enum { MEMBER_ADDRESS_BYTES_MAX = 271 };

/* The numbers are stored: never change one. */
enum member_kind {
    MEMBER_VOTER,
    MEMBER_OBSERVER,
    MEMBER_LEARNER, /* The leader makes it a voter once it has caught up. */
};

struct member {
    uint32_t id; /* Not 0. */
    uint8_t kind;
    char address[MEMBER_ADDRESS_BYTES_MAX + 1]; /* HOST:PORT as clients dial it, or "". */
};

struct members {
    uint64_t cluster; /* The cluster's identity; 0 until it has formed. */
    uint32_t count;
    struct member at[COORD_SERVERS_MAX];
};

/* Returns NULL if there is no such member. */
const struct member *members_find(const struct members *m, uint32_t id);
bool members_has_voter(const struct members *m, uint32_t id);
uint32_t members_voter_count(const struct members *m);
uint32_t members_quorum(const struct members *m);

/* Adds the member, for which there must be room, or replaces the one with its id. */
void members_put(struct members *m, const struct member *member);
void members_remove(struct members *m, uint32_t id);

void members_encode(struct buffer *out, const struct members *m);
/* Returns 0 or -EBADMSG. */
int members_decode(struct bytes input, struct members *m);
