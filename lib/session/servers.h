/* servers.h: the servers that a session may dial, and whose turn it is. */
#pragma once

#include <coord/wire.h>

struct session_server {
    char *address;
    bool member; /* The cluster has named it, and so may also withdraw it. */
};

struct session_servers {
    struct session_server at[2 * COORD_SERVERS_MAX]; /* Servers given, and members learnt of. */
    size_t count, turn;
};

void session_servers_init(struct session_servers *list, const char *const *addresses, size_t count,
                          uint64_t random);
void session_servers_free(struct session_servers *list);

/* Takes the payload of a WIRE_MEMBERS. Returns 0, or -EBADMSG and changes nothing. */
int session_servers_learn(struct session_servers *list, struct bytes members);

/* The members that it has learnt of, to and from an identity. */
void session_servers_save(const struct session_servers *list, struct coord_identity *identity);
void session_servers_restore(struct session_servers *list, const struct coord_identity *identity);

/* The next server to dial: the following one, or any other one if `random` is not 0. */
const char *session_servers_next(struct session_servers *list, uint64_t random);
