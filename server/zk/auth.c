/* auth.c: a connection's identities, and ACLs on their way in and out. */
#include "server/zk/link.h"

#include "lib/base.h"

#include <mbedtls/base64.h>
#include <mbedtls/md.h>

enum {
    IDENTITY_BYTES_MAX = 4096, /* All of a connection's, which travel with each of its writes. */
    ACL_ENTRIES_MAX = 256,
    SHA1_BYTES = 20,
};

static struct bytes user_of(struct bytes id)
{
    const uint8_t *colon = id.len > 0 ? memchr(id.at, ':', id.len) : NULL;
    return colon ? bytes_of(id.at, (size_t)(colon - id.at)) : id;
}

static void put_digest(struct buffer *id, struct bytes credentials)
{
    struct bytes user = user_of(credentials);
    uint8_t hash[SHA1_BYTES];
    uint8_t text[2 * SHA1_BYTES];
    size_t len;

    INVARIANT(mbedtls_md(mbedtls_md_info_from_type(MBEDTLS_MD_SHA1), credentials.at,
                         credentials.len, hash) == 0);
    INVARIANT(mbedtls_base64_encode(text, sizeof text, &len, hash, sizeof hash) == 0);
    buffer_put(id, user.at, user.len);
    buffer_u8(id, ':');
    buffer_put(id, text, len);
}

static bool add_digest(struct zk_link *l, struct bytes id)
{
    struct acl_entry known;

    for (struct reader r = reader_of(buffer_bytes(&l->identities)); acl_take_identity(&r, &known);)
        if (acl_has_scheme(known, "digest") && bytes_equal(known.id, id))
            return true;
    if (l->identities.len + id.len > IDENTITY_BYTES_MAX)
        return false;
    acl_put_identity(&l->identities, "digest", id);
    return true;
}

struct acl_entry zk_take_acl_entry(struct reader *r)
{
    struct acl_entry entry = {.perms = reader_u32(r)};

    entry.scheme = zk_take_bytes(r, NULL);
    entry.id = zk_take_bytes(r, NULL);
    return entry;
}

bool zk_authenticate(struct zk_link *l, struct reader *body)
{
    struct acl_entry offered = zk_take_acl_entry(body); /* Credentials have the same layout. */
    struct buffer id = {0};

    if (body->failed || !acl_has_scheme(offered, "digest"))
        return !body->failed && acl_has_scheme(offered, "ip");
    put_digest(&id, offered.id);
    bool added = add_digest(l, buffer_bytes(&id));
    buffer_free(&id);
    return added;
}

enum zk_error zk_who_am_i(struct zk_link *l, struct reader *body, struct buffer *out)
{
    struct acl_entry identity;
    size_t opened = buffer_open_sized(out);
    uint32_t count = 0;

    (void)body;
    for (struct reader r = reader_of(buffer_bytes(&l->identities));
         acl_take_identity(&r, &identity); count++) {
        buffer_sized(out, identity.scheme);
        buffer_sized(out, acl_has_scheme(identity, "digest") ? user_of(identity.id) : identity.id);
    }
    zk_close_count(out, opened, count);
    return ZK_OK;
}

static bool is_among(struct acl_entry entry, struct reader earlier, uint32_t count)
{
    while (count-- > 0) {
        struct acl_entry other = zk_take_acl_entry(&earlier);
        if (other.perms == entry.perms && bytes_equal(other.id, entry.id) &&
            bytes_equal(other.scheme, entry.scheme))
            return true;
    }
    return false;
}

/* The scheme "auth" stands for whoever the client has proved to be. */
static bool put_own_identities(const struct zk_link *l, uint32_t perms, struct buffer *acl)
{
    struct acl_entry identity = {.perms = perms};
    size_t start = acl->len;

    for (struct reader r = reader_of(buffer_bytes(&l->identities));
         acl_take_identity(&r, &identity);)
        if (acl_has_scheme(identity, "digest"))
            acl_put(acl, identity);
    return acl->len > start;
}

int zk_take_acl(const struct zk_link *l, struct reader *r, struct buffer *acl)
{
    uint32_t count = zk_take_count(r);
    struct reader first = *r;
    size_t start = acl->len;

    if (count > ACL_ENTRIES_MAX)
        return -E2BIG;
    for (uint32_t i = 0; i < count; i++) {
        struct acl_entry entry = zk_take_acl_entry(r);
        if (is_among(entry, first, i))
            continue;
        if (acl_entry_is_valid(entry))
            acl_put(acl, entry);
        else if (!acl_has_scheme(entry, "auth") || !put_own_identities(l, entry.perms, acl))
            return -EBADE;
        if (acl->len - start > ACL_BYTES_MAX)
            return -E2BIG;
    }
    return count > 0 ? 0 : -EBADE;
}

static void put_without_hash(struct buffer *out, struct acl_entry entry)
{
    struct bytes user = user_of(entry.id);

    buffer_u32(out, entry.perms);
    buffer_sized(out, entry.scheme);
    size_t id = buffer_open_sized(out);
    buffer_put(out, user.at, user.len);
    buffer_put(out, ":x", 2);
    buffer_close_sized(out, id);
}

void zk_put_acl(const struct zk_link *l, const struct node_record *node, struct buffer *out)
{
    bool is_admin = zk_may(l, node, ACL_ADMIN);
    size_t opened = buffer_open_sized(out);
    struct acl_entry entry;
    uint32_t count = 0;

    for (struct reader r = reader_of(node->acl); acl_take(&r, &entry); count++) {
        if (!is_admin && acl_has_scheme(entry, "digest"))
            put_without_hash(out, entry);
        else
            acl_put(out, entry);
    }
    if (node->acl.len == 0) {
        acl_put_anyone(out, zk_view_perms_of_mode(node));
        count++;
    }
    zk_close_count(out, opened, count);
}
