/* library.h: the calls that differ between mbedTLS 2.28 and 3.6. Both speak TLS 1.2 alone. */
#pragma once

#include "lib/tls/tls.h"

#include <mbedtls/ssl.h>
#include <mbedtls/version.h>
#include <mbedtls/x509_crt.h>

#if MBEDTLS_VERSION_MAJOR >= 3

#define TLS_ERROR_NO_HELLO MBEDTLS_ERR_SSL_UNEXPECTED_MESSAGE
#define TLS_LAST_ALERT(ssl) ((ssl)->MBEDTLS_PRIVATE(in_msg)[1])
#define TLS_READ_KEY(key, path) mbedtls_pk_parse_keyfile(key, path, NULL, tls_random, NULL)
#define TLS_CHECK_PAIR(cert, key) mbedtls_pk_check_pair(&(cert)->pk, key, tls_random, NULL)
#define TLS_PEM_BYTES(pem) bytes_of((pem)->MBEDTLS_PRIVATE(buf), (pem)->MBEDTLS_PRIVATE(buflen))
#define TLS_SET_SERIAL(cert, at, len) mbedtls_x509write_crt_set_serial_raw(cert, at, len)

static inline void tls_choose_protocol(mbedtls_ssl_config *config)
{
    mbedtls_ssl_conf_max_tls_version(config, MBEDTLS_SSL_VERSION_TLS1_2);
}

#else

#define TLS_ERROR_NO_HELLO MBEDTLS_ERR_SSL_BAD_HS_CLIENT_HELLO
#define TLS_LAST_ALERT(ssl) ((ssl)->in_msg[1])
#define TLS_READ_KEY(key, path) mbedtls_pk_parse_keyfile(key, path, NULL)
#define TLS_CHECK_PAIR(cert, key) mbedtls_pk_check_pair(&(cert)->pk, key)
#define TLS_PEM_BYTES(pem) bytes_of((pem)->buf, (pem)->buflen)
#define TLS_SET_SERIAL(cert, at, len) mbedtls_mpi_read_binary(&(cert)->serial, at, len)

static inline void tls_choose_protocol(mbedtls_ssl_config *config)
{
    /* The cheapest first: this version would choose the largest. */
    static const mbedtls_ecp_group_id curves[] = {
        MBEDTLS_ECP_DP_SECP256R1, MBEDTLS_ECP_DP_CURVE25519, MBEDTLS_ECP_DP_SECP384R1,
        MBEDTLS_ECP_DP_SECP521R1, MBEDTLS_ECP_DP_NONE,
    };

    mbedtls_ssl_conf_min_version(config, MBEDTLS_SSL_MAJOR_VERSION_3, MBEDTLS_SSL_MINOR_VERSION_3);
    mbedtls_ssl_conf_curves(config, curves);
}

#endif
