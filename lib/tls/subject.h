/* subject.h: how a certificate's subject names its key.
 *   CN=web17,OU=coordfs key 42   The name web17, of lineage 42.
 *   CN=coordfs client            The shared key.
 *   any other                    Its last common name; without one, the whole subject as text. */
#pragma once

#include "lib/key_id.h"
#include "lib/tls/library.h"

#define TLS_SHARED_COMMON_NAME "coordfs " KEY_NAME_SHARED
#define TLS_LINEAGE_PREFIX "coordfs key "

/* The name is never empty, and is kept in `storage`. */
struct key_id tls_subject_read(const mbedtls_x509_crt *cert, char storage[KEY_NAME_BYTES_MAX + 1]);
