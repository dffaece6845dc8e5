/* certificates.h: making keys and their certificates, and the files that store them.
 * A failure gives one line in *error, which the caller frees. */
#pragma once

#include "lib/tls/library.h"

enum {
    CERTIFICATE_DAYS = 1825,
    AUTHORITY_DAYS = 7300,
    CERTIFICATE_PEM_BYTES = 16384,
    CERTIFICATE_SUBJECT_BYTES = 256,
};

/* A private key and its certificate. All zeroes is an empty one. */
struct identity {
    mbedtls_pk_context key;
    char subject[CERTIFICATE_SUBJECT_BYTES];
    char cert_pem[CERTIFICATE_PEM_BYTES];
};

void identity_free(struct identity *id);

/* Makes a key and a certificate for the subject, which must be filled in. An authority is its own
 * issuer. */
void identity_issue(struct identity *id, struct identity *issuer, int64_t days);

/* Reads KIND-ca.pem and KIND-ca-key.pem from the directory. */
bool identity_load_authority(const char *directory, const char *kind, struct identity *ca,
                             char **error);

/* These two make the directory, for its owner alone, if it is missing. */
bool identity_save(const struct identity *id, const char *directory, const char *key_file,
                   const char *cert_file, char **error);
/* Leaves a file that is there already: it may list a second authority, for a rotation. */
bool certificate_trust(const char *directory, const char *file, const char *pem, char **error);
