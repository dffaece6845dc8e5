/* expiry.c: when a key directory stops working. A chain lasts as long as its shortest link. */
#include "lib/tls/keys.h"

#include "lib/base.h"

enum { WARNING_DAYS = 30, SECONDS_A_DAY = 24 * 60 * 60, TM_FIRST_YEAR = 1900, SUBJECT_BYTES = 256 };

static time_t expiry_of(const mbedtls_x509_crt *cert)
{
    const mbedtls_x509_time *t = &cert->valid_to;

    return timegm(&(struct tm){.tm_year = t->year - TM_FIRST_YEAR,
                               .tm_mon = t->mon - 1,
                               .tm_mday = t->day,
                               .tm_hour = t->hour,
                               .tm_min = t->min,
                               .tm_sec = t->sec});
}

/* In sooner() and later(), NULL stands for no certificate. */

static const mbedtls_x509_crt *sooner(const mbedtls_x509_crt *a, const mbedtls_x509_crt *b)
{
    return !a || (b && expiry_of(b) < expiry_of(a)) ? b : a;
}

static const mbedtls_x509_crt *later(const mbedtls_x509_crt *a, const mbedtls_x509_crt *b)
{
    return !a || (b && expiry_of(b) > expiry_of(a)) ? b : a;
}

static bool names_as_issuer(const mbedtls_x509_crt *cert, const mbedtls_x509_crt *issuer)
{
    struct bytes name = bytes_of(cert->issuer_raw.p, cert->issuer_raw.len);

    return bytes_equal(name, bytes_of(issuer->subject_raw.p, issuer->subject_raw.len)) &&
           !bytes_equal(name, bytes_of(cert->subject_raw.p, cert->subject_raw.len));
}

/* The first to expire of the certificate and those above it, as far as the directory has them.
 * An issuer that was renewed may be there twice, and then the better chain counts. */
static const mbedtls_x509_crt *weakest_link(const struct tls_keys *keys,
                                            const mbedtls_x509_crt *cert, int depth)
{
    const mbedtls_x509_crt *files[] = {&keys->cert, &keys->server_ca, &keys->client_ca};
    const mbedtls_x509_crt *above = NULL;

    for (size_t i = 0; depth < MBEDTLS_X509_MAX_INTERMEDIATE_CA && i < COUNT(files); i++)
        for (const mbedtls_x509_crt *issuer = files[i]; issuer; issuer = issuer->next)
            if (names_as_issuer(cert, issuer))
                above = later(above, weakest_link(keys, issuer, depth + 1));
    return sooner(cert, above);
}

static bool has_issued_any(const mbedtls_x509_crt *issuer, const mbedtls_x509_crt *certs)
{
    for (; certs; certs = certs->next)
        if (names_as_issuer(certs, issuer))
            return true;
    return false;
}

/* During a rotation a file lists the old authority beside the new one, so its best chain counts. */
static const mbedtls_x509_crt *weakest_of_authority(const struct tls_keys *keys,
                                                    const mbedtls_x509_crt *file)
{
    const mbedtls_x509_crt *weakest = NULL;

    for (const mbedtls_x509_crt *cert = file; cert && cert->raw.p; cert = cert->next)
        if (!has_issued_any(cert, file))
            weakest = later(weakest, weakest_link(keys, cert, 0));
    return weakest;
}

static const mbedtls_x509_crt *first_to_expire(const struct tls_keys *keys)
{
    return sooner(weakest_link(keys, &keys->cert, 0),
                  sooner(weakest_of_authority(keys, &keys->server_ca),
                         weakest_of_authority(keys, &keys->client_ca)));
}

time_t tls_keys_expiry(const struct tls_keys *keys)
{
    return expiry_of(first_to_expire(keys));
}

void tls_keys_warn_of_expiry(const struct tls_keys *keys)
{
    const mbedtls_x509_crt *cert = first_to_expire(keys);
    time_t left = expiry_of(cert) - time(NULL);
    char subject[SUBJECT_BYTES] = "";

    (void)mbedtls_x509_dn_gets(subject, sizeof subject, &cert->subject);
    if (left < 0)
        log_line("a certificate in %s has expired (%s)", keys->directory, subject);
    else if (left < (time_t)WARNING_DAYS * SECONDS_A_DAY)
        log_line("a certificate in %s expires within %ld days: renew it (%s)", keys->directory,
                 (long)howmany(left, SECONDS_A_DAY), subject);
}
