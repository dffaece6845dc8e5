/* tls.h: mutual TLS as a filter between buffers. It reads key files, and does no other I/O.
 *
 * A key directory has key.pem, cert.pem (with any intermediates) and server-ca.pem; a server's
 * also has client-ca.pem. The authority that signed a certificate says what its owner is. Host
 * names are not checked, so one set of keys serves wherever a server moves.
 *
 * This runs over nng's TCP streams rather than as nng's own TLS transport, which can neither name
 * a peer's authority nor say why it refused one, and adds a thread hop in each direction. */
#pragma once

#include <coord/bytes.h>

#include "lib/address.h"
#include "lib/key_id.h"

#include <time.h>

#define TLS_KEY_FILE "key.pem"
#define TLS_CERT_FILE "cert.pem"
#define TLS_SERVER_CA_FILE "server-ca.pem"
#define TLS_CLIENT_CA_FILE "client-ca.pem"

enum tls_role {
    TLS_DIAL,           /* The other side must have a server's key. */
    TLS_ACCEPT_SERVERS, /* Accepts only those who have a server's key. */
    TLS_ACCEPT_ANY,     /* Accepts a client's key too. */
    TLS_ROLES,
};

struct tls_keys;
struct tls_channel;

/* Returns NULL and one line in *error, which the caller frees, if the keys are unfit: missing,
 * mismatched, readable by all, or with authorities that do not keep clients and servers apart.
 * Only a server's keys can be loaded `to_accept` connections. */
struct tls_keys *tls_keys_load(const char *directory, bool to_accept, char **error);
/* Loads the keys to dial that address with. TCP needs either a directory or `insecure`, and a
 * socket neither. On success *keys is NULL if the link goes without them. */
bool tls_keys_for(const struct address *address, const char *directory, bool insecure,
                  struct tls_keys **keys, char **error);
/* Reads the directory again. On failure *keys stays as it is. */
bool tls_keys_reload(struct tls_keys **keys, char **error);
/* Channels keep their keys alive. Takes NULL. */
void tls_keys_release(struct tls_keys *keys);
/* When the first certificate expires that the directory's own chain, or an authority, needs. */
time_t tls_keys_expiry(const struct tls_keys *keys);
/* Logs a line if that expiry is less than 30 days away. */
void tls_keys_warn_of_expiry(const struct tls_keys *keys);

/* For mbedTLS's calls that want a source of random bytes. */
int tls_random(void *unused, unsigned char *to, size_t len);

struct tls_channel *tls_channel_new(struct tls_keys *keys, enum tls_role role);
void tls_channel_free(struct tls_channel *t);

/* Whether the first bytes of a stream could be TLS. */
bool tls_begins(const struct buffer *from);

/* These consume all of `from` and append to `to`. They return 0, or -EPROTO; see tls_trouble().
 * The handshake returns -EAGAIN while it needs more, and leaves what follows it in `from`. */
int tls_handshake(struct tls_channel *t, struct buffer *from, struct buffer *to);
int tls_decrypt(struct tls_channel *t, struct buffer *from, struct buffer *to);
int tls_encrypt(struct tls_channel *t, struct buffer *from, struct buffer *to);

const char *tls_trouble(const struct tls_channel *t);
/* Call these two only after the handshake. The name lasts as long as the channel. */
bool tls_peer_is_server(const struct tls_channel *t);
struct key_id tls_peer_key(struct tls_channel *t);
