/* keys.c: `coordd key issue`, `grant`, `revoke` and `list`. The cluster records a key before its
 * certificate is made, so a certificate never exists without its grants. */
#include "server/tree/keys/keys.h"
#include "lib/base.h"
#include "lib/text.h"
#include "lib/tls/subject.h"
#include "server/admin/certificates.h"
#include "server/admin/console.h"
#include "server/admin/verbs.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ISSUED_NAME_BYTES_MAX = 64 }; /* X.509's limit for a common name. */

/* People copy a subject as openssl prints it, and a wrong name must not pass for a new key. */
static bool check_name(const char *name, bool is_issued, char **error)
{
    size_t len = strlen(name);

    if (is_issued && (len > ISSUED_NAME_BYTES_MAX || !g_ascii_isalnum(name[0]) ||
                      strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-@") != len))
        return text_fail(error,
                         "'%s' is no name for a key: use up to %d letters, digits and . _ - @, "
                         "starting with a letter or digit",
                         name, ISSUED_NAME_BYTES_MAX);
    if (len == 0 || len > KEY_NAME_BYTES_MAX || name[0] == '@')
        return text_fail(error, "'%s' is no name for a key", name);
    if ((strstr(name, "CN=") || strstr(name, "CN =")) && !strstr(name, "CN=@"))
        return text_fail(error, "give the common name alone, without 'CN=' or the rest of '%s'",
                         name);
    return true;
}

static const char *name_of(const struct command *command)
{
    return strcmp(command->operand, TLS_SHARED_COMMON_NAME) == 0 ? KEY_NAME_SHARED
                                                                 : command->operand;
}

static bool add_grant(struct buffer *grants, struct given_flag given, char **error)
{
    struct bytes path = bytes_of_text(given.value);

    while (path.len > 1 && path.at[path.len - 1] == '/')
        path.len--;
    if (!key_path_is_valid(path))
        return text_fail(error, "'%s' is no path from the tree's root, such as /web", given.value);
    key_grant_put(grants, (struct key_grant){given.flag == FLAG_RW ? KEY_WRITE : KEY_READ, path});
    return key_grants_are_valid(buffer_bytes(grants)) ||
           text_fail(error, "%s: a key has at most %d grants, and one for each path", given.value,
                     KEY_GRANTS_MAX);
}

static bool read_user(const struct command *command, struct tree_key_change *change, char **error)
{
    const char *user = command->flags[FLAG_UID];
    bool is_bound = user && strcmp(user, "any") != 0;
    uint64_t uid = 0;

    if (command->flags[FLAG_GID] && !is_bound)
        return text_fail(error, "--gid needs --uid N");
    if (is_bound && !command_number(command, FLAG_UID, 0, UINT32_MAX - 1, &uid, error))
        return false;
    uint64_t gid = uid;
    if (!command_number(command, FLAG_GID, 0, UINT32_MAX - 1, &gid, error))
        return false;
    change->binding = is_bound ? TREE_KEY_ONE_USER : user ? TREE_KEY_ANY_USER : TREE_KEY_SAME_USER;
    change->uid = (uint32_t)uid;
    change->gid = (uint32_t)gid;
    return true;
}

static bool encode_change(const struct command *command, enum tree_key_action action,
                          struct buffer *out, char **error)
{
    struct tree_entry entry = {.kind = TREE_SET_KEY,
                               .key.name = bytes_of_text(name_of(command)),
                               .key_change.action = (uint8_t)action};
    struct buffer grants = {0};
    bool is_valid = check_name(name_of(command), action == TREE_KEY_ISSUE, error) &&
                    read_user(command, &entry.key_change, error);

    for (size_t i = 0; is_valid && i < command->given_count; i++)
        if (command->given[i].flag == FLAG_RW || command->given[i].flag == FLAG_RO)
            is_valid = add_grant(&grants, command->given[i], error);
    if (is_valid && action == TREE_KEY_GRANT && grants.len == 0 && !command->flags[FLAG_UID])
        is_valid = text_fail(error, "key grant needs --rw PATH, --ro PATH or --uid N");
    entry.key_change.grants = buffer_bytes(&grants);
    tree_entry_encode(out, &entry);
    buffer_free(&grants);
    return is_valid;
}

static const char *explain(void *action, int error)
{
    if (error == -EKEYREVOKED)
        return "that key is revoked: `coordd key issue` gives its name a new one";
    if (error == -ENOSPC)
        return "the cluster has too many keys";
    if (error != -ENOKEY)
        return NULL;
    return *(enum tree_key_action *)action == TREE_KEY_REVOKE
               ? "no key and no session has that name: see coordd key list"
               : "no key has that name yet, and a new one needs --rw PATH or --ro PATH";
}

static int change_key(struct console *console, const struct command *command,
                      enum tree_key_action action)
{
    struct buffer entry = {0};
    char *error = NULL;
    int status =
        !encode_change(command, action, &entry, &error)
            ? command_fail(EXIT_USAGE, error)
            : console_ask(console,
                          &(struct console_request){
                              .frame = {.type = WIRE_PROPOSE, .payload = buffer_bytes(&entry)},
                              .explain = explain,
                              .context = &action});

    buffer_free(&entry);
    return status;
}

struct key_reader {
    void (*take)(void *context, const struct host_key_record *key);
    void *context;
};

static bool take_keys(void *key_reader, const struct wire_frame *frame)
{
    const struct key_reader *reader = key_reader;
    struct reader run = reader_of(frame->payload);

    for (struct record record; record_decode(&run, &record) && record.table == RECORD_KEY;)
        reader->take(reader->context, &record.host_key);
    if (reader_finish(&run) != 0)
        log_line("the server's list of keys cannot be read: upgrade this coordd");
    return reader_finish(&run) == 0;
}

/* Reads the named key, or all keys if the name is empty. */
static int read_keys(struct console *console, const char *name, struct key_reader reader)
{
    return console_ask(console, &(struct console_request){
                                    .frame = {.type = WIRE_ASK_KEYS, .text = bytes_of_text(name)},
                                    .take = take_keys,
                                    .context = &reader});
}

static void note_lineage(void *lineage, const struct host_key_record *key)
{
    *(uint64_t *)lineage = key_is_revoked(key) ? 0 : key->lineage;
}

struct issuer {
    struct identity authority;
    char *server_ca;
    uint64_t days;
};

/* All that can be found wrong before the cluster is changed. */
static bool prepare(const struct command *command, struct issuer *issuer, char **error)
{
    const char *authority = command->flags[FLAG_AUTHORITY], *out = command->flags[FLAG_OUT];

    if (!authority || !out)
        return text_fail(error, "key issue needs --authority DIR and --out DIR");
    g_autofree char *server_ca = g_build_filename(authority, TLS_SERVER_CA_FILE, NULL);
    g_autofree char *servers_file = g_build_filename(out, TLS_CLIENT_CA_FILE, NULL);
    g_autoptr(GError) failure = NULL;

    if (!command_number(command, FLAG_DAYS, 1, AUTHORITY_DAYS, &issuer->days, error) ||
        !identity_load_authority(authority, "client", &issuer->authority, error))
        return false;
    if (!g_file_get_contents(server_ca, &issuer->server_ca, NULL, &failure))
        return text_fail(error, "%s", failure->message);
    if (g_file_test(servers_file, G_FILE_TEST_EXISTS))
        return text_fail(error, "%s holds a server's keys or an authority: give another --out",
                         out);
    return (g_mkdir_with_parents(out, S_IRWXU) == 0 && access(out, W_OK) == 0) ||
           text_fail(error, "%s: %s", out, strerror(errno));
}

static int issue_with(struct console *console, const struct command *command, struct issuer *issuer)
{
    const char *name = name_of(command), *out = command->flags[FLAG_OUT];
    struct identity host = {0};
    uint64_t lineage = 0;
    char *error = NULL;
    int status = change_key(console, command, TREE_KEY_ISSUE);

    if (status == EXIT_SUCCESS)
        status = read_keys(console, name, (struct key_reader){note_lineage, &lineage});
    if (status != EXIT_SUCCESS)
        return status;
    if (lineage == 0)
        return command_fail(EXIT_FAILURE, text_format("%s was revoked meanwhile", name));
    snprintf(host.subject, sizeof host.subject, "OU=" TLS_LINEAGE_PREFIX "%" PRIu64 ",CN=%s",
             lineage, name);
    identity_issue(&host, &issuer->authority, (int64_t)issuer->days);
    bool saved = certificate_trust(out, TLS_SERVER_CA_FILE, issuer->server_ca, &error) &&
                 identity_save(&host, out, TLS_KEY_FILE, TLS_CERT_FILE, &error);
    identity_free(&host);
    return saved ? EXIT_SUCCESS : command_fail(EXIT_FAILURE, error);
}

static int issue(struct console *console, const struct command *command)
{
    struct issuer issuer = {.days = CERTIFICATE_DAYS};
    char *error = NULL;
    int status = prepare(command, &issuer, &error) ? issue_with(console, command, &issuer)
                                                   : command_fail(EXIT_USAGE, error);

    identity_free(&issuer.authority);
    g_free(issuer.server_ca);
    return status;
}

static int grant(struct console *console, const struct command *command)
{
    return change_key(console, command, TREE_KEY_GRANT);
}

static int revoke_key(struct console *console, const struct command *command)
{
    return change_key(console, command, TREE_KEY_REVOKE);
}

static void print_key(void *has_shown_shared, const struct host_key_record *key)
{
    struct reader grants = reader_of(key->grants);

    *(bool *)has_shown_shared |= bytes_equal(key->name, bytes_of_text(KEY_NAME_SHARED));
    fputs("key=", stdout);
    command_print_word(key->name);
    fputs(key_is_revoked(key) ? " state=revoked" : " state=active", stdout);
    if (key->is_bound)
        printf(" uid=%" PRIu64 " gid=%" PRIu64, key->uid, key->gid);
    for (struct key_grant grant; key_grant_take(&grants, &grant);) {
        fputs(grant.level == KEY_WRITE ? " rw=" : " ro=", stdout);
        command_print_word(grant.path);
    }
    putchar('\n');
}

/* The shared key has no record until it is changed. */
static int list(struct console *console, const struct command *command)
{
    struct host_key_record shared = {.name = bytes_of_text(KEY_NAME_SHARED),
                                     .grants = key_every_right()};
    bool has_shown_shared = false;
    int status = read_keys(console, "", (struct key_reader){print_key, &has_shown_shared});

    (void)command;
    if (status == EXIT_SUCCESS && !has_shown_shared)
        print_key(&has_shown_shared, &shared);
    return status;
}

int run_key_issue(const struct command *command)
{
    return console_run(command, issue);
}

int run_key_grant(const struct command *command)
{
    return console_run(command, grant);
}

int run_key_revoke(const struct command *command)
{
    return console_run(command, revoke_key);
}

int run_key_list(const struct command *command)
{
    return console_run(command, list);
}
