/* key_id.h: the identity that a certificate proves. Servers look up its rights by this. */
#pragma once

#include <coord/bytes.h>

/* The client key that `coordd keygen` makes, for all hosts to share. */
#define KEY_NAME_SHARED "client"
/* Every server's key. No client's name begins with '@'. */
#define KEY_NAME_SERVER "@server"

enum { KEY_NAME_BYTES_MAX = 255 };

struct key_id {
    struct bytes name; /* Empty on a link without TLS. */
    /* The same in a name's certificate and its renewals, and new after a revocation, so that a name
     * can be used again. 0 in a certificate that `coordd key issue` did not make. */
    uint64_t lineage;
};
