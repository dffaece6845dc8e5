/* address.h: where a server is: HOST:PORT, [IPV6]:PORT, or the path of a Unix socket.
 * Functions that fail return false and put one line in *error, which the caller frees. */
#pragma once

#include <coord/limits.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    ADDRESS_HOST_BYTES_MAX = 253,
    ADDRESS_TEXT_BYTES = ADDRESS_HOST_BYTES_MAX + sizeof "[]:65535",
};

struct address {
    char text[ADDRESS_TEXT_BYTES]; /* As users write it. */
    uint16_t port;                 /* 0 for a Unix socket. */
};

struct address_list {
    size_t count;
    struct address at[COORD_SERVERS_MAX];
};

/* Text with a slash in it is a path. Spaces around an address do not count. */
bool address_parse(const char *text, struct address *address, char **error);

/* "HOST:PORT,...", or one path, which is made absolute. */
bool address_list_parse(const char *text, struct address_list *list, char **error);

/* The HOST of a HOST:PORT, without brackets. */
void address_host(const struct address *address, char host[ADDRESS_TEXT_BYTES]);

/* The port after a server's client port, on which it meets other servers. Bad text gives
 * an address that cannot be dialled. */
struct address address_for_peers(const char *host_and_port);

/* Why a path leads to no socket, which nng reports only as "Connection refused". NULL if it leads
 * to one, and for HOST:PORT. */
const char *address_path_trouble(const char *text);

static inline bool address_is_socket(const struct address *address)
{
    return address->port == 0;
}
