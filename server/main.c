/* main.c: coordd's verbs, and what --help says of them. */
#include <coord/limits.h>

#include "lib/base.h"
#include "server/admin/verbs.h"
#include "server/daemon/serve.h"

#include <stdio.h>
#include <stdlib.h>

#define KEY_FLAGS (FLAG_BIT(FLAG_CONFIG) | FLAG_BIT(FLAG_KEYS) | FLAG_BIT(FLAG_INSECURE))
#define GRANT_FLAGS \
    (FLAG_BIT(FLAG_RW) | FLAG_BIT(FLAG_RO) | FLAG_BIT(FLAG_UID) | FLAG_BIT(FLAG_GID))
#define GRANT_HELP                                                                   \
    "  --rw PATH        The host may read and write this subtree; made if missing\n" \
    "  --ro PATH        The host may read this subtree. Both may be repeated\n"      \
    "  --uid N          Bind the key to this one user; `any` unbinds it\n"           \
    "  --gid N          That user's group (by default the same number)\n"

static const struct verb verbs[] = {
    {
        .name = "serve",
        .flags = FLAG_BIT(FLAG_SERVER_END) - 1,
        .synopsis = "--data DIR [--id N --cluster 1=HOST:PORT,2=...] [KEYS] [FLAG...]",
        .help = "Runs a server in the foreground. Clients use PORT, and other servers PORT+1.\n"
                "Without --cluster it is a cluster of one on the socket DIR/coord.sock.\n\n"
                "  --config FILE        Take flags from the [server] section of FILE\n"
                "  --listen HOST        Bind to HOST instead of this server's --cluster address\n"
                "  --quota SIZE         Set the cluster's size limit, such as 512M or 8G (2G)\n"
                "  --history-age TIME   Set how long the cluster keeps history (7d)\n"
                "  --history-size SIZE  Set how much history it keeps, or 0 for none (1G)\n"
                "  --max-connections N  Refuse more clients than this (20000)\n"
                "  --metrics HOST:PORT  Serve /metrics and /health over HTTP\n"
                "  --zk HOST:PORT       Serve ZooKeeper's protocol, with TLS if there are keys\n"
                "  --zk-root PATH       The subtree that its clients see as / (/zk)\n"
                "  --zk-insecure        Serve it without TLS, even if there are keys\n"
                "  --zk-min-timeout T   The shortest session timeout that its clients get (4s)\n"
                "  --zk-max-timeout T   The longest (40s)\n"
                "  --zk-container-sweep T\n"
                "                       Set how long the cluster keeps an empty container (10s)\n",
        .run = run_serve,
    },
    {
        .name = "status",
        .takes_servers = true,
        .flags = KEY_FLAGS | FLAG_BIT(FLAG_JSON),
        .synopsis = "SERVERS [--json] [KEYS]",
        .help =
            "Prints a line for each server. Exits 0 if all serve, 1 if some do, 3 if none does.\n",
        .run = run_status,
    },
    {
        .name = "keygen",
        .takes_operand = true,
        .flags = FLAG_BIT(FLAG_RENEW) | FLAG_BIT(FLAG_DAYS),
        .synopsis = "DIR [--renew] [--days N]",
        .help = "Makes a cluster's credentials: DIR/server for servers and administrators,\n"
                "DIR/authority for `coordd key issue` and --renew, and DIR/client, a key with\n"
                "every right for mounts that have none of their own.\n\n"
                "  --renew   Replace DIR/server and DIR/client with new keys\n"
                "  --days N  How long they last (1825)\n",
        .run = run_keygen,
    },
    {
        .name = "key issue",
        .takes_servers = true,
        .takes_operand = true,
        .flags = KEY_FLAGS | GRANT_FLAGS | FLAG_BIT(FLAG_AUTHORITY) | FLAG_BIT(FLAG_OUT) |
                 FLAG_BIT(FLAG_DAYS),
        .synopsis = "SERVERS NAME --authority DIR --out DIR [GRANT...] [KEYS]",
        .help = "Makes a key for one host. Issuing a name again renews it: without --rw and --ro\n"
                "it keeps its grants, and its older certificates last until they expire.\n\n"
                "  --authority DIR  The directory `authority` that keygen made\n"
                "  --out DIR        Where to put the key, for the host's -o keys=\n"
                "  --days N         How long it lasts (1825)\n" GRANT_HELP,
        .run = run_key_issue,
    },
    {
        .name = "key grant",
        .takes_servers = true,
        .takes_operand = true,
        .flags = KEY_FLAGS | GRANT_FLAGS,
        .synopsis = "SERVERS NAME GRANT... [KEYS]",
        .help = "Replaces a key's grants, at once. NAME may also be `client`, the shared key, or\n"
                "the common name of a certificate from your own authority.\n\n" GRANT_HELP,
        .run = run_key_grant,
    },
    {
        .name = "key revoke",
        .takes_servers = true,
        .takes_operand = true,
        .flags = KEY_FLAGS,
        .synopsis = "SERVERS NAME [KEYS]",
        .help = "Shuts out every certificate that NAME has had, at once and for good.\n"
                "Its locks are freed when its sessions time out.\n",
        .run = run_key_revoke,
    },
    {
        .name = "key list",
        .takes_servers = true,
        .flags = KEY_FLAGS,
        .synopsis = "SERVERS [KEYS]",
        .help = "Prints a line for each key: its name, whether it is revoked, and its grants.\n",
        .run = run_key_list,
    },
    {
        .name = "backup",
        .takes_servers = true,
        .takes_operand = true,
        .flags = KEY_FLAGS,
        .synopsis = "SERVERS FILE [KEYS]",
        .help = "Saves the tree as it is at one moment, while the cluster goes on serving.\n"
                "FILE is replaced only once the backup is whole and has been checked.\n",
        .run = run_backup,
    },
    {
        .name = "restore",
        .takes_operand = true,
        .flags = FLAG_BIT(FLAG_CONFIG) | FLAG_BIT(FLAG_DATA) | FLAG_BIT(FLAG_JUMP),
        .synopsis = "FILE --data DIR [--jump N]",
        .help = "Fills an empty data directory from a backup, to start a new cluster with no\n"
                "sessions. Zxids and sequence numbers skip ahead, so that none is used twice.\n"
                "After a lost quorum, FILE may be the data directory of a stopped survivor.\n\n"
                "  --jump N  How far sequence numbers skip (100000000, and 1000 more for\n"
                "            each second of the backup's age, up to 1000000000)\n",
        .run = run_restore,
    },
    {
        .name = "extract",
        .takes_operand = true,
        .more_operands = 2,
        .synopsis = "BACKUP PATH DIR",
        .help = "Copies PATH, such as /config, out of a backup into DIR, without a cluster.\n"
                "DIR must be empty or missing.\n",
        .run = run_extract,
    },
    {
        .name = "sessions",
        .takes_servers = true,
        .flags = KEY_FLAGS | FLAG_BIT(FLAG_JSON),
        .synopsis = "SERVERS [--json] [KEYS]",
        .help = "Lists the sessions: host, timeout, counts of locks and ephemerals, address, key,\n"
                "version, server, and the seconds since the last heartbeat.\n",
        .run = run_sessions,
    },
    {
        .name = "locks",
        .takes_servers = true,
        .flags = KEY_FLAGS | FLAG_BIT(FLAG_JSON),
        .synopsis = "SERVERS [--json] [KEYS]",
        .help = "Lists each locked file's holders, and then its waiters in order.\n",
        .run = run_locks,
    },
    {
        .name = "expire",
        .takes_servers = true,
        .takes_operand = true,
        .flags = KEY_FLAGS,
        .synopsis = "SERVERS SESSION [KEYS]",
        .help = "Ends a session, which frees its locks and removes its ephemeral files.\n",
        .run = run_expire,
    },
    {
        .name = "member list",
        .takes_servers = true,
        .flags = KEY_FLAGS | FLAG_BIT(FLAG_JSON),
        .synopsis = "SERVERS [--json] [KEYS]",
        .help = "Lists the cluster's members, also those that are down or were never reached.\n"
                "A learner has been added, and votes once it has caught up.\n",
        .run = run_member_list,
    },
    {
        .name = "member add",
        .takes_servers = true,
        .takes_operand = true,
        .flags = KEY_FLAGS | FLAG_BIT(FLAG_OBSERVER),
        .synopsis = "SERVERS ID=HOST:PORT [--observer] [KEYS]",
        .help = "Adds a server to a running cluster. Start it, before or after, with --cluster\n"
                "naming itself and the present members. It votes once it has caught up.\n\n"
                "  --observer  It serves clients, and never votes\n",
        .run = run_member_add,
    },
    {
        .name = "member remove",
        .takes_servers = true,
        .takes_operand = true,
        .flags = KEY_FLAGS,
        .synopsis = "SERVERS ID [KEYS]",
        .help = "Removes a server, which then stops. Refused if the rest would lack a quorum.\n",
        .run = run_member_remove,
    },
    {
        .name = "import",
        .takes_servers = true,
        .flags = KEY_FLAGS | FLAG_BIT(FLAG_FROM) | FLAG_BIT(FLAG_CREDENTIALS),
        .synopsis = "SERVERS --from HOST:PORT[/PATH] [--credentials FILE] [KEYS]",
        .help = "Copies a live ZooKeeper's persistent nodes, ACLs and sequence counters to the\n"
                "same paths on the ZooKeeper port, and verifies them. It may be run again.\n\n"
                "  --credentials FILE  Digest identities to read as, one USER:PASSWORD a line\n",
        .run = run_import,
    },
};

static void print_usage(FILE *to)
{
    for (size_t i = 0; i < COUNT(verbs); i++)
        fprintf(to, "%s coordd %s %s\n", i == 0 ? "usage:" : "      ", verbs[i].name,
                verbs[i].synopsis);
    fputs("\nSERVERS is HOST:PORT,... or the path of a socket. KEYS is --keys DIR or --insecure.\n"
          "GRANT is --rw PATH, --ro PATH or --uid N.\n"
          "Without SERVERS, both come from --config FILE or /etc/coordfs/coordfs.conf.\n"
          "`coordd VERB --help` and `man coordd` say more.\n",
          to);
}

/* Returns how many words the verb's name takes up, or 0 if they are not its name. */
static int match(const struct verb *verb, char **words)
{
    size_t first_len = strcspn(verb->name, " ");

    if (!bytes_equal(bytes_of(verb->name, first_len), bytes_of_text(words[0])))
        return 0;
    if (verb->name[first_len] == '\0')
        return 1;
    return words[1] && strcmp(verb->name + first_len + 1, words[1]) == 0 ? 2 : 0;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    for (const struct verb *verb = verbs; verb < verbs + COUNT(verbs); verb++) {
        int words = match(verb, argv + 1);

        if (words > 0)
            return command_run(verb, argc - words, argv + words);
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("coordd " COORD_VERSION);
    } else if (strcmp(argv[1], "help") == 0 || strcmp(argv[argc - 1], "--help") == 0 ||
               strcmp(argv[argc - 1], "-h") == 0) {
        print_usage(stdout);
    } else {
        if (strcmp(argv[1], "member") == 0)
            log_line("member is followed by list, add or remove");
        else if (strcmp(argv[1], "key") == 0)
            log_line("key is followed by issue, grant, revoke or list");
        else
            log_line("there is no verb '%s': see coordd --help", argv[1]);
        return EXIT_USAGE;
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);

    if (fflush(stdout) != 0 || ferror(stdout)) {
        log_line("cannot write the output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
