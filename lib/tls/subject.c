/* subject.c: reads a key's name and lineage from its certificate's subject. */
#include "lib/tls/subject.h"

#include "lib/text.h"

#include <mbedtls/oid.h>
#include <stdio.h>

/* The subject's last attribute of that type, or nothing. */
static struct bytes attribute_of(const mbedtls_x509_crt *cert, struct bytes type)
{
    struct bytes value = {0};

    for (const mbedtls_x509_name *part = &cert->subject; part; part = part->next)
        if (bytes_equal(bytes_of(part->oid.p, part->oid.len), type))
            value = bytes_of(part->val.p, part->val.len);
    return value;
}

#define ATTRIBUTE_OF(cert, oid) attribute_of(cert, bytes_of(oid, MBEDTLS_OID_SIZE(oid)))

/* False if the value is empty, too long, or no string. */
static bool copy_text(char to[KEY_NAME_BYTES_MAX + 1], struct bytes value)
{
    if (value.len == 0 || value.len > KEY_NAME_BYTES_MAX || memchr(value.at, '\0', value.len))
        return false;
    *(char *)mempcpy(to, value.at, value.len) = '\0';
    return true;
}

static uint64_t lineage_of(const mbedtls_x509_crt *cert)
{
    size_t prefix_len = strlen(TLS_LINEAGE_PREFIX);
    char unit[KEY_NAME_BYTES_MAX + 1];
    uint64_t lineage;

    return copy_text(unit, ATTRIBUTE_OF(cert, MBEDTLS_OID_AT_ORG_UNIT)) &&
                   strncmp(unit, TLS_LINEAGE_PREFIX, prefix_len) == 0 &&
                   text_to_number(unit + prefix_len, 1, UINT64_MAX, &lineage)
               ? lineage
               : 0;
}

struct key_id tls_subject_read(const mbedtls_x509_crt *cert, char storage[KEY_NAME_BYTES_MAX + 1])
{
    bool is_named =
        (copy_text(storage, ATTRIBUTE_OF(cert, MBEDTLS_OID_AT_CN)) && *storage != '@') ||
        mbedtls_x509_dn_gets(storage, KEY_NAME_BYTES_MAX + 1, &cert->subject) > 0;

    if (!is_named || strcmp(storage, TLS_SHARED_COMMON_NAME) == 0)
        snprintf(storage, KEY_NAME_BYTES_MAX + 1, KEY_NAME_SHARED);
    return (struct key_id){bytes_of_text(storage), lineage_of(cert)};
}
