/* resolver.h: a hub's host names, and their IP addresses. Each lookup has a thread of its own,
 * which no deadline cancels, so a slow answer serves the next dial. A lookup that fails leaves the
 * last good addresses in place. Call everything but resolver_free() with the hub's mutex held. */
#pragma once

#include "lib/address.h"

#include <net/if.h>
#include <netinet/in.h>

struct hub;
struct resolver;

struct ip {
    char text[INET6_ADDRSTRLEN + IF_NAMESIZE];
};

struct name {
    char host[ADDRESS_TEXT_BYTES];
    struct ip *ips;
    size_t ip_count;
    size_t turn; /* The index, modulo ip_count, of the address that the next dial begins with. */

    bool is_literal, is_being_looked_up;
    int64_t asked_ms, answered_ms; /* 0 until the first time. */
    int error;                     /* The last lookup's EAI_ code, or 0. */

    struct resolver *resolver;
    struct name *next;
};

/* `answered` is called after each lookup, at the start of a run. */
struct resolver *resolver_new(struct hub *h,
                              void (*answered)(struct hub *h, const struct name *name));

/* Does not wait for lookups. */
void resolver_free(struct resolver *resolver);

/* The name of a HOST:PORT. It lasts as long as the hub. */
struct name *resolver_find(struct resolver *resolver, const struct address *address);

/* Whether some name that has no address is being looked up for the first time. */
bool resolver_is_pending(const struct resolver *resolver);

/* Lines of "IP NAME". The caller frees them. Restore them before the first lookup. */
char *resolver_save(const struct resolver *resolver);
void resolver_restore(struct resolver *resolver, const char *saved);

/* Begins a lookup, unless one is under way or the last was answered within age_ms. */
void name_refresh(struct name *name, int64_t age_ms);

/* Looks up a name that has no address, on this thread. */
void name_resolve_now(struct name *name);

/* Why the name has no address, or may have old ones. The caller frees it. */
char *name_trouble(const struct name *name);

/* What to give nng for that address and port. The caller frees it. NULL for an IPv6 address on a
 * host that has none, which nng cannot use. */
char *ip_url(const struct ip *ip, uint16_t port);
