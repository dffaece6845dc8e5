/* keygen.c: `coordd keygen`. Two authorities, one for servers and one for clients, and one key
 * from each, in the layout that lib/tls/tls.h reads. */
#include "lib/base.h"
#include "lib/text.h"
#include "lib/tls/library.h"
#include "server/admin/verbs.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    KEY_DAYS = 1825,
    AUTHORITY_DAYS = 7300,
    SECONDS_A_DAY = 24 * 60 * 60,
    PEM_BYTES = 4096,
    NAME_BYTES = 256,
    SERIAL_BYTES = 16,
    PRIVATE_MODE = 0600,
    PUBLIC_MODE = 0644,
    PARENT_MODE = 0755,
};

/* mbedTLS fails here only for lack of memory. */
#define MUST(call) INVARIANT((call) == 0)

struct identity {
    mbedtls_pk_context key;
    char name[NAME_BYTES];
    char cert_pem[PEM_BYTES];
};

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

/* An authority is its own issuer. The name must be filled in. */
static void issue(struct identity *subject, struct identity *issuer, int64_t days)
{
    bool is_authority = subject == issuer;
    mbedtls_x509write_cert cert;

    MUST(mbedtls_pk_setup(&subject->key, mbedtls_pk_info_from_type(MBEDTLS_PK_ECKEY)));
    MUST(mbedtls_ecp_gen_key(MBEDTLS_ECP_DP_SECP256R1, mbedtls_pk_ec(subject->key), tls_random,
                             NULL));
    mbedtls_x509write_crt_init(&cert);
    mbedtls_x509write_crt_set_md_alg(&cert, MBEDTLS_MD_SHA256);
    mbedtls_x509write_crt_set_subject_key(&cert, &subject->key);
    mbedtls_x509write_crt_set_issuer_key(&cert, &issuer->key);
    set_validity(&cert, days);
    set_serial(&cert);
    MUST(mbedtls_x509write_crt_set_subject_name(&cert, subject->name));
    MUST(mbedtls_x509write_crt_set_issuer_name(&cert, issuer->name));
    MUST(mbedtls_x509write_crt_set_basic_constraints(&cert, is_authority, is_authority ? 0 : -1));
    MUST(mbedtls_x509write_crt_set_key_usage(
        &cert, is_authority ? MBEDTLS_X509_KU_KEY_CERT_SIGN : MBEDTLS_X509_KU_DIGITAL_SIGNATURE));
    MUST(mbedtls_x509write_crt_set_subject_key_identifier(&cert));
    MUST(mbedtls_x509write_crt_set_authority_key_identifier(&cert));
    MUST(mbedtls_x509write_crt_pem(&cert, (unsigned char *)subject->cert_pem,
                                   sizeof subject->cert_pem, tls_random, NULL));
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

static bool save_key(const char *directory, const char *name, struct identity *id, char **error)
{
    char pem[PEM_BYTES];

    MUST(mbedtls_pk_write_key_pem(&id->key, (unsigned char *)pem, sizeof pem));
    return save(directory, name, pem, PRIVATE_MODE, error);
}

static bool make_authority(const char *top, const char *kind, struct identity *ca, char **error)
{
    g_autofree char *directory = g_build_filename(top, "authority", NULL);
    g_autofree char *key_file = text_format("%s-ca-key.pem", kind);
    g_autofree char *cert_file = text_format("%s-ca.pem", kind);

    snprintf(ca->name, sizeof ca->name, "CN=coordfs %s authority %08" PRIx32, kind, arc4random());
    issue(ca, ca, AUTHORITY_DAYS);
    return save_key(directory, key_file, ca, error) &&
           save(directory, cert_file, ca->cert_pem, PUBLIC_MODE, error);
}

static bool load_authority(const char *top, const char *kind, struct identity *ca, char **error)
{
    g_autofree char *key_path = text_format("%s/authority/%s-ca-key.pem", top, kind);
    g_autofree char *cert_path = text_format("%s/authority/%s-ca.pem", top, kind);
    g_autofree char *pem = NULL;
    mbedtls_x509_crt cert = {0};
    bool loaded = g_file_get_contents(cert_path, &pem, NULL, NULL) &&
                  g_strlcpy(ca->cert_pem, pem, sizeof ca->cert_pem) < sizeof ca->cert_pem &&
                  TLS_READ_KEY(&ca->key, key_path) == 0 &&
                  mbedtls_x509_crt_parse_file(&cert, cert_path) == 0 &&
                  TLS_CHECK_PAIR(&cert, &ca->key) == 0 &&
                  mbedtls_x509_dn_gets(ca->name, sizeof ca->name, &cert.subject) > 0;

    mbedtls_x509_crt_free(&cert);
    return loaded ||
           text_fail(error, "cannot read the authority in %s and %s", key_path, cert_path);
}

static bool make_key(const char *top, const char *kind, struct identity *ca, int64_t days,
                     char **error)
{
    g_autofree char *directory = g_build_filename(top, kind, NULL);
    struct identity holder = {0};

    snprintf(holder.name, sizeof holder.name, "CN=coordfs %s", kind);
    issue(&holder, ca, days);

    bool saved = save_key(directory, TLS_KEY_FILE, &holder, error) &&
                 save(directory, TLS_CERT_FILE, holder.cert_pem, PUBLIC_MODE, error);
    mbedtls_pk_free(&holder.key);
    return saved;
}

static bool make_authorities(const char *top, struct identity *servers, struct identity *clients,
                             char **error)
{
    g_autofree char *server = g_build_filename(top, "server", NULL);
    g_autofree char *client = g_build_filename(top, "client", NULL);
    g_autofree char *authority = g_build_filename(top, "authority", NULL);

    if (g_file_test(server, G_FILE_TEST_EXISTS) || g_file_test(client, G_FILE_TEST_EXISTS) ||
        g_file_test(authority, G_FILE_TEST_EXISTS))
        return text_fail(error, "%s already holds keys: --renew replaces them", top);
    if (g_mkdir_with_parents(top, PARENT_MODE) != 0)
        return text_fail(error, "%s: %s", top, strerror(errno));
    return make_authority(top, "server", servers, error) &&
           make_authority(top, "client", clients, error);
}

/* A file that is there already may list a second authority, for a rotation. */
static bool trust(const char *top, const char *kind, const char *name, const struct identity *ca,
                  char **error)
{
    g_autofree char *directory = g_build_filename(top, kind, NULL);
    g_autofree char *path = g_build_filename(directory, name, NULL);

    return g_file_test(path, G_FILE_TEST_EXISTS) ||
           save(directory, name, ca->cert_pem, PUBLIC_MODE, error);
}

int run_keygen(const struct command *command)
{
    const char *top = command->operand;
    struct identity servers = {0}, clients = {0};
    uint64_t days = KEY_DAYS;
    char *error = NULL;

    if (!command_number(command, FLAG_DAYS, 1, AUTHORITY_DAYS, &days, &error))
        return command_fail(EXIT_USAGE, error);

    bool made = command->flags[FLAG_RENEW] ? load_authority(top, "server", &servers, &error) &&
                                                 load_authority(top, "client", &clients, &error)
                                           : make_authorities(top, &servers, &clients, &error);
    made = made && trust(top, "server", TLS_SERVER_CA_FILE, &servers, &error) &&
           trust(top, "server", TLS_CLIENT_CA_FILE, &clients, &error) &&
           trust(top, "client", TLS_SERVER_CA_FILE, &servers, &error) &&
           make_key(top, "server", &servers, (int64_t)days, &error) &&
           make_key(top, "client", &clients, (int64_t)days, &error);
    mbedtls_pk_free(&servers.key);
    mbedtls_pk_free(&clients.key);
    if (!made)
        return command_fail(EXIT_FAILURE, error);
    printf("%s/server is for servers and their administrators.\n"
           "%s/client is for mounts.\n"
           "%s/authority is only for --renew: keep it off the cluster.\n",
           top, top, top);
    return EXIT_SUCCESS;
}
