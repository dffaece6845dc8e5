/* keygen.c: `coordd keygen`. Two authorities, one for servers and one for clients, and one key
 * from each, in the layout that lib/tls/tls.h reads. */
#include "lib/text.h"
#include "lib/tls/subject.h"
#include "server/admin/certificates.h"
#include "server/admin/verbs.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>

enum { PARENT_MODE = 0755 };

static bool make_authority(const char *top, const char *kind, struct identity *ca, char **error)
{
    g_autofree char *directory = g_build_filename(top, "authority", NULL);
    g_autofree char *key_file = text_format("%s-ca-key.pem", kind);
    g_autofree char *cert_file = text_format("%s-ca.pem", kind);

    snprintf(ca->subject, sizeof ca->subject, "CN=coordfs %s authority %08" PRIx32, kind,
             arc4random());
    identity_issue(ca, ca, AUTHORITY_DAYS);
    return identity_save(ca, directory, key_file, cert_file, error);
}

static bool load_authorities(const char *top, struct identity *servers, struct identity *clients,
                             char **error)
{
    g_autofree char *directory = g_build_filename(top, "authority", NULL);

    return identity_load_authority(directory, "server", servers, error) &&
           identity_load_authority(directory, "client", clients, error);
}

static bool make_key(const char *top, const char *kind, const char *subject, struct identity *ca,
                     int64_t days, char **error)
{
    g_autofree char *directory = g_build_filename(top, kind, NULL);
    struct identity identity = {0};

    snprintf(identity.subject, sizeof identity.subject, "CN=%s", subject);
    identity_issue(&identity, ca, days);

    bool saved = identity_save(&identity, directory, TLS_KEY_FILE, TLS_CERT_FILE, error);
    identity_free(&identity);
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

static bool trust(const char *top, const char *kind, const char *name, const struct identity *ca,
                  char **error)
{
    g_autofree char *directory = g_build_filename(top, kind, NULL);

    return certificate_trust(directory, name, ca->cert_pem, error);
}

int run_keygen(const struct command *command)
{
    const char *top = command->operand;
    struct identity servers = {0}, clients = {0};
    uint64_t days = CERTIFICATE_DAYS;
    char *error = NULL;

    if (!command_number(command, FLAG_DAYS, 1, AUTHORITY_DAYS, &days, &error))
        return command_fail(EXIT_USAGE, error);

    bool made = command->flags[FLAG_RENEW] ? load_authorities(top, &servers, &clients, &error)
                                           : make_authorities(top, &servers, &clients, &error);
    made = made && trust(top, "server", TLS_SERVER_CA_FILE, &servers, &error) &&
           trust(top, "server", TLS_CLIENT_CA_FILE, &clients, &error) &&
           trust(top, "client", TLS_SERVER_CA_FILE, &servers, &error) &&
           make_key(top, "server", "coordfs server", &servers, (int64_t)days, &error) &&
           make_key(top, "client", TLS_SHARED_COMMON_NAME, &clients, (int64_t)days, &error);
    identity_free(&servers);
    identity_free(&clients);
    if (!made)
        return command_fail(EXIT_FAILURE, error);
    printf("%s/server is for servers and their administrators.\n"
           "%s/client is one key with every right, for mounts that have none of their own.\n"
           "%s/authority issues and renews keys: keep it off the cluster.\n",
           top, top, top);
    return EXIT_SUCCESS;
}
