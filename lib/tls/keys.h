/* keys.h: the inside of struct tls_keys, for the files of this folder. */
#pragma once

#include "lib/tls/library.h"

#include <stdatomic.h>

struct tls_keys {
    atomic_uint users;
    char *directory;
    mbedtls_pk_context key;
    mbedtls_x509_crt cert, server_ca, client_ca, both_cas;
    mbedtls_ssl_config configs[TLS_ROLES];
};

/* Whether the authority signed the certificate, whatever the dates say. */
bool tls_is_signed_by(const mbedtls_x509_crt *cert, const mbedtls_x509_crt *authority);
/* Whether a certificate of the list has the public key of this one. */
bool tls_shares_a_key(const mbedtls_x509_crt *cert, const mbedtls_x509_crt *list);
