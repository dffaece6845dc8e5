/* zk_client.h: one blocking session with a ZooKeeper, with as much of its protocol as an import
 * needs. Functions that fail return false or NULL and put one line in *error, which the caller
 * frees. */
#pragma once

#include <coord/bytes.h>

#include "lib/address.h"

#include <stdio.h>

struct zk_client {
    struct address address;
    FILE *in; /* Requests go straight to its descriptor. */
    int32_t xid;
    struct buffer out, frame;
};

struct zk_answer {
    int32_t error;
    struct reader body;
};

struct zk_client *zk_client_open(const struct address *address, char **error);
void zk_client_close(struct zk_client *c);

/* Adds the digest identity USER:PASSWORD. */
bool zk_client_authenticate(struct zk_client *c, struct bytes credentials, char **error);

/* Adds to `out` a request that takes only a path. It sets no watch. */
void zk_client_ask(struct zk_client *c, int32_t opcode, struct bytes path);
bool zk_client_flush(struct zk_client *c, char **error);
/* Replies come in the order of the requests. The body points into `frame`. */
bool zk_client_receive(struct zk_client *c, struct buffer *frame, struct zk_answer *reply,
                       char **error);
/* Flushes and receives, for a single request. The body lasts until the next such call. */
bool zk_client_finish_call(struct zk_client *c, struct zk_answer *reply, char **error);

/* Names the server and the errno in *error, and returns false. */
bool zk_client_fail(const struct zk_client *c, int error_number, char **error);
