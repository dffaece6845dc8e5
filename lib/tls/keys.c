/* keys.c: reads a key directory, and refuses one that would not keep its promises. */
#include "lib/tls/keys.h"

#include "lib/base.h"
#include "lib/text.h"

#include <mbedtls/error.h>
#include <mbedtls/oid.h>
#include <mbedtls/pem.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { REASON_BYTES = 160 };

/* Forward secrecy and authenticated encryption only. In mbedTLS, ChaCha is the fastest. */
static const int ciphers[] = {
    MBEDTLS_TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
    MBEDTLS_TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
    MBEDTLS_TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
    MBEDTLS_TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
    MBEDTLS_TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
    MBEDTLS_TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
    0,
};

int tls_random(void *unused, unsigned char *to, size_t len)
{
    (void)unused;
    arc4random_buf(to, len);
    return 0;
}

static bool check_parsed(int result, const char *path, char **error)
{
    char reason[REASON_BYTES] = "one of its certificates is damaged";

    if (result == 0)
        return true;
    if (access(path, R_OK) != 0)
        return text_fail(error, "%s: %s", path, strerror(errno));
    if (result < 0)
        mbedtls_strerror(result, reason, sizeof reason);
    return text_fail(error, "%s: %s", path, reason);
}

/* mbedTLS knows no name constraints. It cannot read a certificate that marks them critical, and
 * reports only an unexpected tag, so they are looked for in the encoding. */
static bool has_name_constraints(const char *path)
{
    static const char identifier[] = "\x06\x03" MBEDTLS_OID_NAME_CONSTRAINTS;
    FILE *file = fopen(path, "re");
    char *text = NULL;
    size_t room = 0, used;
    bool found = false;

    if (!file)
        return false;
    bool has_text = getdelim(&text, &room, '\0', file) > 0;
    fclose(file);
    for (size_t at = 0; has_text && !found; at += used) {
        mbedtls_pem_context pem;

        mbedtls_pem_init(&pem);
        if (mbedtls_pem_read_buffer(&pem, "-----BEGIN CERTIFICATE-----",
                                    "-----END CERTIFICATE-----", (unsigned char *)text + at, NULL,
                                    0, &used) != 0)
            break;
        struct bytes der = TLS_PEM_BYTES(&pem);
        found = memmem(der.at, der.len, identifier, sizeof identifier - 1);
        mbedtls_pem_free(&pem);
    }
    free(text);
    return found;
}

static bool load_certs(const char *directory, const char *name, mbedtls_x509_crt *to, char **error)
{
    char *path = text_format("%s/%s", directory, name);
    int result = mbedtls_x509_crt_parse_file(to, path);
    bool loaded = result != 0 && has_name_constraints(path)
                      ? text_fail(error,
                                  "%s: an authority in it has critical name constraints, which "
                                  "coordfs cannot check: use one without them",
                                  path)
                      : check_parsed(result, path, error);

    free(path);
    return loaded;
}

/* Root may share a key with a group, which is how secrets are handed to a service's user. */
static bool check_private(const char *path, char **error)
{
    struct stat status;

    if (stat(path, &status) != 0)
        return text_fail(error, "%s: %s", path, strerror(errno));
    if (status.st_mode & S_IRWXO)
        return text_fail(error, "%s is open to all users: chmod 600 it", path);
    if ((status.st_mode & S_IRWXG) && status.st_uid != 0)
        return text_fail(error, "%s is open to its group: chmod 600 it", path);
    return true;
}

static bool load_key(struct tls_keys *k, char **error)
{
    char *path = text_format("%s/" TLS_KEY_FILE, k->directory);
    bool loaded =
        check_parsed(TLS_READ_KEY(&k->key, path), path, error) && check_private(path, error);

    if (loaded && TLS_CHECK_PAIR(&k->cert, &k->key) != 0)
        loaded = text_fail(error, "%s is not the key of " TLS_CERT_FILE, path);
    free(path);
    return loaded;
}

static uint32_t faults_of(const mbedtls_x509_crt *cert, const mbedtls_x509_crt *authority)
{
    uint32_t faults = 0;

    (void)mbedtls_x509_crt_verify((mbedtls_x509_crt *)cert, (mbedtls_x509_crt *)authority, NULL,
                                  NULL, &faults, NULL, NULL);
    return faults;
}

bool tls_is_signed_by(const mbedtls_x509_crt *cert, const mbedtls_x509_crt *authority)
{
    return !(faults_of(cert, authority) & MBEDTLS_X509_BADCERT_NOT_TRUSTED);
}

bool tls_shares_a_key(const mbedtls_x509_crt *cert, const mbedtls_x509_crt *list)
{
    for (; list; list = list->next) {
        if (bytes_equal(bytes_of(cert->pk_raw.p, cert->pk_raw.len),
                        bytes_of(list->pk_raw.p, list->pk_raw.len)))
            return true;
    }
    return false;
}

static bool vouches_for_any(const mbedtls_x509_crt *authority, const mbedtls_x509_crt *certs)
{
    for (const mbedtls_x509_crt *cert = certs; cert; cert = cert->next) {
        if (tls_shares_a_key(cert, authority) || tls_is_signed_by(cert, authority))
            return true;
    }
    return false;
}

static bool load_for_accepting(struct tls_keys *k, char **error)
{
    uint32_t faults = faults_of(&k->cert, &k->server_ca);

    if (faults & MBEDTLS_X509_BADCERT_NOT_TRUSTED)
        return text_fail(error, "%s holds no server key: " TLS_SERVER_CA_FILE " did not sign it",
                         k->directory);
    if (faults & MBEDTLS_X509_BADCERT_EXPIRED)
        return text_fail(error, "%s/" TLS_CERT_FILE " has expired", k->directory);
    if (!load_certs(k->directory, TLS_CLIENT_CA_FILE, &k->client_ca, error) ||
        !load_certs(k->directory, TLS_CLIENT_CA_FILE, &k->both_cas, error) ||
        !load_certs(k->directory, TLS_SERVER_CA_FILE, &k->both_cas, error))
        return false;
    if (vouches_for_any(&k->server_ca, &k->client_ca))
        return text_fail(error,
                         "%s: " TLS_SERVER_CA_FILE " vouches for " TLS_CLIENT_CA_FILE
                         ", so every client could act as a server",
                         k->directory);
    return true;
}

static void configure(struct tls_keys *k, enum tls_role role)
{
    mbedtls_ssl_config *config = &k->configs[role];
    int side = role == TLS_DIAL ? MBEDTLS_SSL_IS_CLIENT : MBEDTLS_SSL_IS_SERVER;

    INVARIANT(mbedtls_ssl_config_defaults(config, side, MBEDTLS_SSL_TRANSPORT_STREAM,
                                          MBEDTLS_SSL_PRESET_DEFAULT) == 0);
    INVARIANT(mbedtls_ssl_conf_own_cert(config, &k->cert, &k->key) == 0);
    mbedtls_ssl_conf_ca_chain(config, role == TLS_ACCEPT_ANY ? &k->both_cas : &k->server_ca, NULL);
    mbedtls_ssl_conf_authmode(config, MBEDTLS_SSL_VERIFY_REQUIRED);
    tls_choose_protocol(config);
    mbedtls_ssl_conf_ciphersuites(config, ciphers);
    mbedtls_ssl_conf_rng(config, tls_random, NULL);
}

struct tls_keys *tls_keys_load(const char *directory, bool to_accept, char **error)
{
    struct tls_keys *k = allocated(calloc(1, sizeof *k));

    k->users = 1;
    k->directory = text_absolute_path(directory);
    if (!load_certs(directory, TLS_CERT_FILE, &k->cert, error) || !load_key(k, error) ||
        !load_certs(directory, TLS_SERVER_CA_FILE, &k->server_ca, error) ||
        (to_accept && !load_for_accepting(k, error))) {
        tls_keys_release(k);
        return NULL;
    }
    for (enum tls_role role = TLS_DIAL; role < (to_accept ? TLS_ROLES : TLS_DIAL + 1); role++)
        configure(k, role);
    return k;
}

bool tls_keys_for(const struct address *address, const char *directory, bool insecure,
                  struct tls_keys **keys, char **error)
{
    *keys = NULL;
    if (directory && insecure)
        return text_fail(error, "give either keys or insecure, not both");
    if (insecure || address_is_socket(address))
        return true;
    if (!directory)
        return text_fail(error,
                         "%s is a TCP address, which needs keys (see coordd keygen) or an "
                         "explicit insecure",
                         address->text);
    *keys = tls_keys_load(directory, false, error);
    return *keys != NULL;
}

bool tls_keys_reload(struct tls_keys **keys, char **error)
{
    struct tls_keys *fresh = tls_keys_load((*keys)->directory, (*keys)->client_ca.raw.p, error);

    if (!fresh)
        return false;
    tls_keys_release(*keys);
    *keys = fresh;
    return true;
}

void tls_keys_release(struct tls_keys *keys)
{
    if (!keys || --keys->users > 0)
        return;
    for (size_t i = 0; i < COUNT(keys->configs); i++)
        mbedtls_ssl_config_free(&keys->configs[i]);
    mbedtls_pk_free(&keys->key);
    mbedtls_x509_crt_free(&keys->cert);
    mbedtls_x509_crt_free(&keys->server_ca);
    mbedtls_x509_crt_free(&keys->client_ca);
    mbedtls_x509_crt_free(&keys->both_cas);
    free(keys->directory);
    free(keys);
}
