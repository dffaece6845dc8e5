/* announce.c: keeps an ephemeral node for as long as it runs, with libcoord and without a mount.
 *
 *     cc announce.c $(pkg-config --cflags --libs libcoord) -o announce
 *     ./announce one.example:7100 services/web1 10.0.0.5:80 /etc/coordfs/client
 */
#include <coord/client.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MODE = 0644, CLOSE_WAIT_MS = 2000 };

struct announcer {
    struct coord_client *client;
    const char *path, *data;
    uint64_t session; /* The one in which the node was made. */
    int error;
};

static void on_result(void *context, const struct coord_result *result)
{
    struct announcer *a = context;

    if (result->error == 0) {
        printf("announced %s\n", a->path);
        fflush(stdout);
    } else if (result->error != -COORD_EEXPIRED) {
        a->error = -result->error;
        kill(getpid(), SIGTERM);
    }
}

/* Handlers run with the client's lock held. Each new session needs the node made again. */
static void on_settled(void *context)
{
    struct announcer *a = context;
    struct coord_session *session = coord_client_session(a->client);
    const struct coord_status *status = coord_session_status(session);
    struct coord_op create = {
        .kind = COORD_OP_CREATE,
        .at = COORD_ROOT_ID,
        .path = bytes_of_text(a->path),
        .data = bytes_of_text(a->data),
        .life = COORD_REGISTRATION,
        .mode = MODE,
        .uid = getuid(),
        .gid = getgid(),
    };
    struct coord_txn txn = {
        .caller = {.kind = COORD_CALLER_USER, .uid = getuid()}, .op_count = 1, .ops = &create};

    if (status->state == COORD_CONNECTED && status->session != a->session) {
        a->session = status->session;
        coord_session_submit(session, &txn, on_result, a);
    }
}

int main(int argc, char **argv)
{
    static const struct coord_handlers handlers = {.settled = on_settled};
    sigset_t stop;
    char *error;

    if (argc != 4 && argc != 5) {
        fputs("usage: announce SERVERS PATH DATA [KEYS]\n", stderr);
        return 2;
    }
    sigemptyset(&stop);
    sigaddset(&stop, SIGINT);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);

    struct announcer a = {.path = argv[2], .data = argv[3]};
    a.client = coord_client_new(
        &(struct coord_client_options){
            .servers = argv[1], .keys = argv[4], .handlers = &handlers, .context = &a},
        &error);
    if (!a.client) {
        fprintf(stderr, "announce: %s\n", error);
        free(error);
        return 1;
    }
    coord_client_unlock(a.client);
    sigwait(&stop, &(int){0});
    coord_client_close(a.client, CLOSE_WAIT_MS);
    if (a.error != 0)
        fprintf(stderr, "announce: %s: %s\n", a.path, strerror(a.error));
    return a.error != 0;
}
