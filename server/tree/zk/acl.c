/* acl.c: encodes ZooKeeper's ACLs and identities, and matches one against the other. */
#include "server/tree/zk/acl.h"

#include <arpa/inet.h>
#include <stdlib.h>

struct network {
    int family;
    uint8_t address[sizeof(struct in6_addr)];
    unsigned long bits;
};

void acl_put_identity(struct buffer *identities, const char *scheme, struct bytes id)
{
    buffer_sized(identities, bytes_of_text(scheme));
    buffer_sized(identities, id);
}

void acl_put(struct buffer *acl, struct acl_entry entry)
{
    buffer_u32(acl, entry.perms);
    buffer_sized(acl, entry.scheme);
    buffer_sized(acl, entry.id);
}

void acl_put_anyone(struct buffer *acl, uint32_t perms)
{
    acl_put(acl, (struct acl_entry){perms, bytes_of_text("world"), bytes_of_text("anyone")});
}

bool acl_take_identity(struct reader *identities, struct acl_entry *identity)
{
    if (!reader_has_more(identities))
        return false;
    identity->scheme = reader_sized(identities);
    identity->id = reader_sized(identities);
    return !identities->failed;
}

bool acl_take(struct reader *acl, struct acl_entry *entry)
{
    if (!reader_has_more(acl))
        return false;
    entry->perms = reader_u32(acl);
    acl->failed |= !acl_take_identity(acl, entry);
    return !acl->failed;
}

bool acl_has_scheme(struct acl_entry entry, const char *scheme)
{
    return bytes_equal(entry.scheme, bytes_of_text(scheme));
}

static bool is_anyone(struct acl_entry entry)
{
    return acl_has_scheme(entry, "world") && bytes_equal(entry.id, bytes_of_text("anyone"));
}

static bool parse_network(struct bytes id, struct network *n)
{
    char text[INET6_ADDRSTRLEN + sizeof "/128"] = {0};

    if (id.len == 0 || id.len >= sizeof text || memchr(id.at, '\0', id.len))
        return false;
    memcpy(text, id.at, id.len);
    char *bits = text;
    const char *address = strsep(&bits, "/");
    n->family = strchr(address, ':') ? AF_INET6 : AF_INET;
    unsigned long all = n->family == AF_INET ? 32 : 128;

    if (bits && (!*bits || bits[strspn(bits, "0123456789")]))
        return false;
    n->bits = bits ? strtoul(bits, NULL, 10) : all;
    return n->bits <= all && inet_pton(n->family, address, n->address) == 1;
}

static bool is_in_network(struct bytes address, struct bytes network)
{
    struct network host;
    struct network net;

    if (!parse_network(address, &host) || !parse_network(network, &net) ||
        host.family != net.family)
        return false;
    size_t whole = net.bits / 8;
    return memcmp(host.address, net.address, whole) == 0 &&
           (net.bits % 8 == 0 ||
            (host.address[whole] ^ net.address[whole]) >> (8 - net.bits % 8) == 0);
}

static bool is_user_and_hash(struct bytes id)
{
    while (id.len > 0 && id.at[id.len - 1] == ':') /* As Java splits. */
        id.len--;
    return id.len > 0 && memchr(id.at, ':', id.len) &&
           memchr(id.at, ':', id.len) == memrchr(id.at, ':', id.len);
}

bool acl_entry_is_valid(struct acl_entry entry)
{
    struct network network;

    if (acl_has_scheme(entry, "digest"))
        return is_user_and_hash(entry.id);
    return acl_has_scheme(entry, "ip") ? parse_network(entry.id, &network) : is_anyone(entry);
}

static bool names_one_of(struct acl_entry entry, struct bytes identities)
{
    struct acl_entry identity;

    for (struct reader r = reader_of(identities); acl_take_identity(&r, &identity);)
        if (bytes_equal(entry.scheme, identity.scheme) &&
            (acl_has_scheme(entry, "ip") ? is_in_network(identity.id, entry.id)
                                         : bytes_equal(identity.id, entry.id)))
            return true;
    return false;
}

bool acl_allows(struct bytes acl, struct bytes identities, uint32_t perms)
{
    struct acl_entry entry;

    for (struct reader r = reader_of(acl); acl_take(&r, &entry);)
        if (entry.perms & perms && (is_anyone(entry) || names_one_of(entry, identities)))
            return true;
    return false;
}
