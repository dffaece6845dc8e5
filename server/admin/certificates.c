/* certificates.c: makes keys and certificates with mbedTLS, and saves and loads them. */
#include "server/admin/certificates.h"

#include "lib/base.h"
#include "lib/text.h"

#include <glib.h>
#include <sys/stat.h>

enum {
    SECONDS_A_DAY = 24 * 60 * 60,
    SERIAL_BYTES = 16,
    PRIVATE_MODE = 0600,
    PUBLIC_MODE = 0644,
};

/* mbedTLS fails here only for lack of memory. */
#define MUST(call) INVARIANT((call) == 0)

void identity_free(struct identity *id)
{
    mbedtls_pk_free(&id->key);
}

static void format_day(char *to, size_t size, int64_t days_from_now)
{
    time_t when = time(NULL) + days_from_now * SECONDS_A_DAY;
    struct tm parts;

    INVARIANT(strftime(to, size, "%Y%m%d%H%M%S", gmtime_r(&when, &parts)) > 0);
}

/* Valid since yesterday, for hosts whose clocks are behind. */
static void set_validity(mbedtls_x509write_cert *cert, int64_t days)
{
    char from[sizeof "20000101000000"], until[sizeof from];

    format_day(from, sizeof from, -1);
    format_day(until, sizeof until, days);
    MUST(mbedtls_x509write_crt_set_validity(cert, from, until));
}

static void set_serial(mbedtls_x509write_cert *cert)
{
    unsigned char serial[SERIAL_BYTES] = {1}; /* DER allows no leading zero. */

    arc4random_buf(serial + 1, sizeof serial - 1);
    MUST(TLS_SET_SERIAL(cert, serial, sizeof serial));
}

void identity_issue(struct identity *id, struct identity *issuer, int64_t days)
{
    bool is_authority = id == issuer;
    mbedtls_x509write_cert cert;

    MUST(mbedtls_pk_setup(&id->key, mbedtls_pk_info_from_type(MBEDTLS_PK_ECKEY)));
    MUST(mbedtls_ecp_gen_key(MBEDTLS_ECP_DP_SECP256R1, mbedtls_pk_ec(id->key), tls_random, NULL));
    mbedtls_x509write_crt_init(&cert);
    mbedtls_x509write_crt_set_md_alg(&cert, MBEDTLS_MD_SHA256);
    mbedtls_x509write_crt_set_subject_key(&cert, &id->key);
    mbedtls_x509write_crt_set_issuer_key(&cert, &issuer->key);
    set_validity(&cert, days);
    set_serial(&cert);
    MUST(mbedtls_x509write_crt_set_subject_name(&cert, id->subject));
    MUST(mbedtls_x509write_crt_set_issuer_name(&cert, issuer->subject));
    MUST(mbedtls_x509write_crt_set_basic_constraints(&cert, is_authority, is_authority ? 0 : -1));
    MUST(mbedtls_x509write_crt_set_key_usage(
        &cert, is_authority ? MBEDTLS_X509_KU_KEY_CERT_SIGN : MBEDTLS_X509_KU_DIGITAL_SIGNATURE));
    MUST(mbedtls_x509write_crt_set_subject_key_identifier(&cert));
    MUST(mbedtls_x509write_crt_set_authority_key_identifier(&cert));
    MUST(mbedtls_x509write_crt_pem(&cert, (unsigned char *)id->cert_pem, sizeof id->cert_pem,
                                   tls_random, NULL));
    mbedtls_x509write_crt_free(&cert);
}

static bool save(const char *directory, const char *name, const char *text, int mode, char **error)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    g_autoptr(GError) failure = NULL;

    if (mkdir(directory, S_IRWXU) != 0 && errno != EEXIST)
        return text_fail(error, "%s: %s", directory, strerror(errno));
    return g_file_set_contents_full(path, text, -1,
                                    G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
                                    mode, &failure) ||
           text_fail(error, "%s", failure->message);
}

bool identity_save(const struct identity *id, const char *directory, const char *key_file,
                   const char *cert_file, char **error)
{
    char pem[CERTIFICATE_PEM_BYTES];

    MUST(
        mbedtls_pk_write_key_pem((mbedtls_pk_context *)&id->key, (unsigned char *)pem, sizeof pem));
    return save(directory, key_file, pem, PRIVATE_MODE, error) &&
           save(directory, cert_file, id->cert_pem, PUBLIC_MODE, error);
}

bool certificate_trust(const char *directory, const char *file, const char *pem, char **error)
{
    g_autofree char *path = g_build_filename(directory, file, NULL);

    return g_file_test(path, G_FILE_TEST_EXISTS) || save(directory, file, pem, PUBLIC_MODE, error);
}

/* mbedTLS takes an issuer's name as text, and not every name that it prints can be read back. */
static bool can_write_name(const char *name)
{
    mbedtls_x509write_cert cert;

    mbedtls_x509write_crt_init(&cert);
    bool can = mbedtls_x509write_crt_set_issuer_name(&cert, name) == 0;
    mbedtls_x509write_crt_free(&cert);
    return can;
}

bool identity_load_authority(const char *directory, const char *kind, struct identity *ca,
                             char **error)
{
    g_autofree char *key_path = text_format("%s/%s-ca-key.pem", directory, kind);
    g_autofree char *cert_path = text_format("%s/%s-ca.pem", directory, kind);
    g_autofree char *pem = NULL;
    mbedtls_x509_crt cert = {0};
    bool loaded = g_file_get_contents(cert_path, &pem, NULL, NULL) &&
                  g_strlcpy(ca->cert_pem, pem, sizeof ca->cert_pem) < sizeof ca->cert_pem &&
                  TLS_READ_KEY(&ca->key, key_path) == 0 &&
                  mbedtls_x509_crt_parse_file(&cert, cert_path) == 0 &&
                  TLS_CHECK_PAIR(&cert, &ca->key) == 0 &&
                  mbedtls_x509_dn_gets(ca->subject, sizeof ca->subject, &cert.subject) > 0 &&
                  can_write_name(ca->subject);

    mbedtls_x509_crt_free(&cert);
    return loaded ||
           text_fail(error, "cannot read the authority in %s and %s", key_path, cert_path);
}
