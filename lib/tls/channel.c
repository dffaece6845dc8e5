/* channel.c: one connection's TLS state, and the words for each way it can fail. */
#include "lib/tls/keys.h"

#include "lib/base.h"
#include "lib/tls/subject.h"

#include <mbedtls/error.h>
#include <stdio.h>
#include <stdlib.h>

enum { TROUBLE_BYTES = 200, PLAIN_STEP_BYTES = 4096 };

struct tls_channel {
    mbedtls_ssl_context ssl;
    struct tls_keys *keys;
    enum tls_role role;
    struct reader wire_in; /* wire_in and wire_out are set only during a call. */
    struct buffer *wire_out;
    bool saw_server_ca, saw_client_key;
    char trouble[TROUBLE_BYTES];
    char peer_name[KEY_NAME_BYTES_MAX + 1];
};

static int wire_send(void *context, const unsigned char *from, size_t len)
{
    struct tls_channel *t = context;

    /* Only an alert is sent while decrypting, and the link closes after one anyway. */
    if (t->wire_out)
        buffer_put(t->wire_out, from, len);
    return (int)len;
}

static int wire_receive(void *context, unsigned char *to, size_t len)
{
    struct tls_channel *t = context;

    len = MIN(len, t->wire_in.rest.len);
    reader_copy(&t->wire_in, to, len);
    return len > 0 ? (int)len : MBEDTLS_ERR_SSL_WANT_READ;
}

/* Sees each certificate of the chain that was built, with its authority if it has one. */
static int note_authority(void *context, mbedtls_x509_crt *cert, int depth, uint32_t *faults)
{
    struct tls_channel *t = context;

    (void)depth;
    if ((*faults & MBEDTLS_X509_BADCERT_NOT_TRUSTED) && t->keys->client_ca.raw.p)
        t->saw_client_key |= tls_is_signed_by(cert, &t->keys->client_ca);
    /* A client can show intermediates that lead from its authority up to the servers'. */
    if (t->role != TLS_ACCEPT_ANY && tls_shares_a_key(cert, &t->keys->client_ca)) {
        t->saw_client_key = true;
        *faults |= MBEDTLS_X509_BADCERT_NOT_TRUSTED;
    }
    for (const mbedtls_x509_crt *ca = &t->keys->server_ca; ca && *faults == 0; ca = ca->next)
        t->saw_server_ca |=
            bytes_equal(bytes_of(cert->raw.p, cert->raw.len), bytes_of(ca->raw.p, ca->raw.len));
    return 0;
}

struct tls_channel *tls_channel_new(struct tls_keys *keys, enum tls_role role)
{
    struct tls_channel *t = allocated(calloc(1, sizeof *t));

    keys->users++;
    t->keys = keys;
    t->role = role;
    mbedtls_ssl_init(&t->ssl);
    INVARIANT(mbedtls_ssl_setup(&t->ssl, &keys->configs[role]) == 0);
    INVARIANT(mbedtls_ssl_set_hostname(&t->ssl, NULL) == 0);
    mbedtls_ssl_set_bio(&t->ssl, t, wire_send, wire_receive, NULL);
    mbedtls_ssl_set_verify(&t->ssl, note_authority, t);
    return t;
}

void tls_channel_free(struct tls_channel *t)
{
    if (!t)
        return;
    mbedtls_ssl_free(&t->ssl);
    tls_keys_release(t->keys);
    free(t);
}

static const char *why_we_refused(const struct tls_channel *t)
{
    uint32_t faults = mbedtls_ssl_get_verify_result(&t->ssl);

    if (t->saw_client_key)
        return "it holds a client key, and this needs a server key";
    if (faults & MBEDTLS_X509_BADCERT_NOT_TRUSTED)
        return "its certificate is not from this cluster's authority";
    if (faults & MBEDTLS_X509_BADCERT_EXPIRED)
        return "its certificate has expired";
    if (faults & MBEDTLS_X509_BADCERT_FUTURE)
        return "its certificate is not valid yet: check the clocks";
    return "its certificate is too weak, or not meant for this use";
}

static const char *why_we_were_refused(const struct tls_channel *t)
{
    switch (TLS_LAST_ALERT(&t->ssl)) {
    case MBEDTLS_SSL_ALERT_MSG_CERT_EXPIRED:
        return "it refused our certificate as expired";
    case MBEDTLS_SSL_ALERT_MSG_UNKNOWN_CA:
        return t->role == TLS_DIAL
                   ? "it refused our certificate: another cluster's, or not a server key"
                   : "it does not trust our authority: its keys are another cluster's";
    default:
        return "it refused our key: its log says why";
    }
}

static const char *explain(const struct tls_channel *t, int error)
{
    switch (error) {
    case MBEDTLS_ERR_X509_CERT_VERIFY_FAILED:
        return why_we_refused(t);
    case MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE:
        return why_we_were_refused(t);
    case MBEDTLS_ERR_SSL_NO_CLIENT_CERTIFICATE:
        return "it showed no certificate";
    case MBEDTLS_ERR_X509_INVALID_EXTENSIONS + MBEDTLS_ERR_ASN1_UNEXPECTED_TAG:
        return "its chain has a critical extension that coordfs cannot check, such as name "
               "constraints";
    case TLS_ERROR_NO_HELLO:
    case MBEDTLS_ERR_SSL_INVALID_RECORD:
        return "it does not speak TLS: it has no keys, or is another service";
    case MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY:
    case 0:
        return "it closed the connection";
    default:
        return NULL;
    }
}

static int fail(struct tls_channel *t, int error)
{
    const char *known = explain(t, error);

    if (known)
        snprintf(t->trouble, sizeof t->trouble, "%s", known);
    else
        mbedtls_strerror(error, t->trouble, sizeof t->trouble);
    return -EPROTO;
}

bool tls_begins(const struct buffer *from)
{
    return from->len == 0 || from->at[0] == MBEDTLS_SSL_MSG_HANDSHAKE;
}

int tls_handshake(struct tls_channel *t, struct buffer *from, struct buffer *to)
{
    t->wire_in = reader_of(buffer_bytes(from));
    t->wire_out = to;
    int result = mbedtls_ssl_handshake(&t->ssl);
    t->wire_out = NULL;
    buffer_consume(from, from->len - t->wire_in.rest.len);
    if (result == MBEDTLS_ERR_SSL_WANT_READ)
        return -EAGAIN;
    return result == 0 ? 0 : fail(t, result);
}

int tls_decrypt(struct tls_channel *t, struct buffer *from, struct buffer *to)
{
    int result;

    t->wire_in = reader_of(buffer_bytes(from));
    do {
        buffer_reserve(to, PLAIN_STEP_BYTES);
        result = mbedtls_ssl_read(&t->ssl, to->at + to->len, to->capacity - to->len);
        to->len += (size_t)MAX(result, 0);
    } while (result > 0);
    from->len = 0;
    return result == MBEDTLS_ERR_SSL_WANT_READ ? 0 : fail(t, result);
}

int tls_encrypt(struct tls_channel *t, struct buffer *from, struct buffer *to)
{
    int result = 0;

    t->wire_out = to;
    for (size_t done = 0; result >= 0 && done < from->len; done += (size_t)MAX(result, 0))
        result = mbedtls_ssl_write(&t->ssl, from->at + done, from->len - done);
    t->wire_out = NULL;
    from->len = 0;
    return result >= 0 ? 0 : fail(t, result);
}

const char *tls_trouble(const struct tls_channel *t)
{
    return t->trouble;
}

bool tls_peer_is_server(const struct tls_channel *t)
{
    return t->role != TLS_ACCEPT_ANY || t->saw_server_ca;
}

struct key_id tls_peer_key(struct tls_channel *t)
{
    if (tls_peer_is_server(t))
        return (struct key_id){.name = bytes_of_text(KEY_NAME_SERVER)};
    return tls_subject_read(mbedtls_ssl_get_peer_cert(&t->ssl), t->peer_name);
}
