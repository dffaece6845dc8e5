/* acl.h: ZooKeeper's access control lists, and the identities that they are matched with.
 * An ACL is its entries end to end, as on ZooKeeper's wire; so are identities, without `perms`. */
#pragma once

#include <coord/bytes.h>

enum { ACL_BYTES_MAX = 64 << 10 };

enum acl_perm {
    ACL_READ = 1,
    ACL_WRITE = 2,
    ACL_CREATE = 4,
    ACL_DELETE = 8,
    ACL_ADMIN = 16,
    ACL_ALL = 31,
};

struct acl_entry {
    uint32_t perms;
    struct bytes scheme, id;
};

void acl_put(struct buffer *acl, struct acl_entry entry);
void acl_put_anyone(struct buffer *acl, uint32_t perms);
void acl_put_identity(struct buffer *identities, const char *scheme, struct bytes id);

/* Both return false at the end. */
bool acl_take(struct reader *acl, struct acl_entry *entry);
bool acl_take_identity(struct reader *identities, struct acl_entry *identity);

bool acl_has_scheme(struct acl_entry entry, const char *scheme);

/* Whether it is world:anyone, digest:USER:HASH, or ip:ADDRESS with or without /BITS. */
bool acl_entry_is_valid(struct acl_entry entry);

/* Whether any of `perms` is granted to anyone, or to one of the identities. */
bool acl_allows(struct bytes acl, struct bytes identities, uint32_t perms);
