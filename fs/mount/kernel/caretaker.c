#include "fs/mount/kernel/caretaker.h"
#include "fs/host/proc.h"
#include "fs/mount/inodes/inode.h"
#include "fs/mount/kernel/callers.h"
#include "fs/mount/kernel/device.h"
#include "lib/text.h"

#include <poll.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/xattr.h>

#define ADDRESS_ATTRIBUTE "system.coord.caretaker"

enum {
    FUSE_FD = CHILD_GIVEN_FD,
    CALL_BYTES_MAX = COORD_DATA_BYTES_MAX + FUSE_MIN_READ_BUFFER,
    SIGNAL_CHECK_MS = 100,
    EXIT_WAIT_MS = 500,
};

struct caretaker {
    struct ledger ledger;
    int daemon; /* A pidfd, or -1 if the daemon had gone already. */
    struct sockaddr_un address;
    socklen_t address_len;
    GQueue calls;          /* Copies of the calls that wait for a successor. */
    GHashTable *by_unique; /* The links of `calls`, by each call's `unique`. */
    GArray *interrupted;   /* The uint64_t `unique` of calls whose threads have had a signal. */
};

/* Sends the descriptor, or with -1 receives one. Returns it, or -1. */
static int pass_descriptor(int socket, int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = "";
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);

    *rights = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    if ((fd >= 0 ? sendmsg(socket, &message, MSG_NOSIGNAL)
                 : recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) != 1)
        return -1;
    memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    return fd;
}

/* Returns the process at the other end if it is our own user's, or else 0. */
static pid_t own_users_peer(int socket)
{
    struct ucred peer;
    int failure = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});

    return failure == 0 && peer.uid == geteuid() ? peer.pid : 0;
}

int caretaker_start(struct daemon *d)
{
    int second = device_clone(d);
    int error = second < 0
                    ? -errno
                    : child_start(&d->caretaker, CARETAKER_NAME, second, d->options->foreground);

    close(second);
    if (error == 0 && pass_descriptor(d->caretaker.socket, d->ledger.fd) >= 0)
        d->ledger.head->caretaker = d->caretaker.pid;
    return error;
}

static void reply(const struct fuse_in_header *call, int error, const void *output, size_t len)
{
    struct fuse_out_header header = {(uint32_t)(sizeof header + len), error, call->unique};

    writev(FUSE_FD, (struct iovec[]){{&header, sizeof header}, {(void *)output, len}}, 2);
}

/* mount(8) and mkdir -p look at the mount point. The kernel keeps nothing of this. */
static void reply_about_root(const struct fuse_in_header *call)
{
    struct fuse_attr_out root = {
        .attr = {.ino = COORD_ROOT_ID, .mode = S_IFDIR | S_IRWXU, .nlink = 2, .uid = call->uid}};

    reply(call, 0, &root, sizeof root);
}

/* Whether a call must fail at once: one on an open file, a statfs(), by which a start finds a dead
 * mount, or one from an old helper. */
static bool is_hopeless(const struct caretaker *c, const struct fuse_in_header *call)
{
    static const uint32_t OPCODES[] = {FUSE_STATFS, FUSE_READ,    FUSE_WRITE,      FUSE_FLUSH,
                                       FUSE_FSYNC,  FUSE_GETLK,   FUSE_SETLK,      FUSE_SETLKW,
                                       FUSE_IOCTL,  FUSE_RELEASE, FUSE_RELEASEDIR, FUSE_POLL};

    for (size_t i = 0; i < COUNT(OPCODES); i++)
        if (call->opcode == OPCODES[i])
            return true;
    return ledger_knows_stray(&c->ledger, (pid_t)call->pid, false);
}

static void take_call(struct caretaker *c, const struct fuse_in_header *call)
{
    const struct fuse_getxattr_in *attribute = (const void *)(call + 1);
    bool is_for_start = call->nodeid == ROOT_INODE_ID && call->uid == geteuid();

    if (is_for_start && call->opcode == FUSE_GETATTR) {
        reply_about_root(call);
    } else if (is_for_start && call->opcode == FUSE_GETXATTR &&
               strcmp((const char *)(attribute + 1), ADDRESS_ATTRIBUTE) == 0) {
        bool fits = attribute->size >= c->address_len;
        reply(call, fits ? 0 : -ERANGE, &c->address, fits ? c->address_len : 0);
    } else if (is_hopeless(c, call)) {
        reply(call, -ENOTCONN, NULL, 0);
    } else {
        struct fuse_in_header *copy = g_memdup2(call, call->len);
        g_queue_push_tail(&c->calls, copy);
        g_hash_table_replace(c->by_unique, &copy->unique, c->calls.tail);
        if (call->opcode == FUSE_INTERRUPT)
            g_array_append_vals(c->interrupted, call + 1, 1);
    }
}

static void fail_call(struct caretaker *c, GList *link, int error)
{
    g_autofree struct fuse_in_header *call = link->data;

    reply(call, error, NULL, 0);
    g_hash_table_remove(c->by_unique, &call->unique);
    g_queue_delete_link(&c->calls, link);
}

/* A waiting call may hold the lock that the daemon's last thread needs (device_notify_apart()), and
 * a supervisor starts no successor until that thread has ended. */
static void release_the_daemon(struct caretaker *c)
{
    if (c->daemon < 0 || poll(&(struct pollfd){c->daemon, POLLIN, 0}, 1, 0) != 0)
        return;
    for (GList *link = c->calls.head, *next; link; link = next) {
        uint32_t opcode = ((const struct fuse_in_header *)link->data)->opcode;

        next = link->next;
        if (opcode != FUSE_FORGET && opcode != FUSE_BATCH_FORGET && opcode != FUSE_INTERRUPT)
            fail_call(c, link, -ECONNABORTED);
    }
}

/* A process cannot die while its call is with us. */
static void release_the_dying(struct caretaker *c)
{
    for (unsigned i = 0; i < c->interrupted->len; i++) {
        GList *link =
            g_hash_table_lookup(c->by_unique, &g_array_index(c->interrupted, uint64_t, i));
        struct fuse_in_header *call = link ? link->data : NULL;

        if (call && caller_pending_signal(NULL, (pid_t)call->pid) == SIGNAL_ENDING)
            fail_call(c, link, -EINTR);
    }
}

/* Whoever gets the descriptor can serve anything, so a container's root must not. */
static bool hand_over(const struct caretaker *c, int listener)
{
    int successor = accept(listener, NULL, NULL);
    bool is_taken = proc_shares_our_root(own_users_peer(successor)) &&
                    pass_descriptor(successor, FUSE_FD) >= 0 &&
                    pass_descriptor(successor, c->ledger.fd) >= 0;

    for (const GList *link = c->calls.head; is_taken && link; link = link->next)
        send(successor, link->data, ((struct fuse_in_header *)link->data)->len, MSG_NOSIGNAL);
    /* Our descriptor is closed first, so that the mount ends if the successor declines it. */
    if (is_taken)
        close(FUSE_FD);
    close(successor);
    return is_taken;
}

/* Returns false if nobody has come in time. */
static bool await_successor(struct caretaker *c, int listener)
{
    static _Alignas(struct fuse_in_header) char call[CALL_BYTES_MAX];
    int64_t give_up_ms = clock_now_ms() + c->ledger.head->timeout_ms;
    int64_t exit_due_ms = clock_now_ms() + EXIT_WAIT_MS;

    /* A call can be withdrawn between the poll and the read. */
    fcntl(FUSE_FD, F_SETFL, O_NONBLOCK);
    while (clock_now_ms() < give_up_ms) {
        struct pollfd fds[] = {{FUSE_FD, POLLIN, 0}, {listener, POLLIN, 0}};

        poll(fds, COUNT(fds), SIGNAL_CHECK_MS);
        if (fds[0].revents & POLLERR || (fds[1].revents && hand_over(c, listener)))
            return true;
        if (fds[0].revents && read(FUSE_FD, call, sizeof call) > 0)
            take_call(c, (const void *)call);
        else
            release_the_dying(c);
        if (clock_now_ms() >= exit_due_ms)
            release_the_daemon(c);
    }
    return false;
}

int caretaker_main(void)
{
    static struct caretaker c = {.address.sun_family = AF_UNIX, .address_len = sizeof c.address};
    char byte;

    if (!ledger_adopt(&c.ledger, pass_descriptor(CHILD_SOCKET_FD, -1)))
        return 1;
    c.daemon = pidfd_open(own_users_peer(CHILD_SOCKET_FD), 0);
    TEMP_FAILURE_RETRY(read(CHILD_SOCKET_FD, &byte, 1));
    /* An upgrade briefly has two caretakers, and only the one that the ledger names may act. */
    if (c.ledger.head->caretaker != getpid())
        return 0;

    /* Without a name the kernel picks one, which nobody can have taken first. */
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (bind(listener, (void *)&c.address, sizeof c.address.sun_family) != 0 ||
        getsockname(listener, (void *)&c.address, &c.address_len) != 0 ||
        listen(listener, SOMAXCONN) != 0)
        return 1;
    c.by_unique = g_hash_table_new(g_int64_hash, g_int64_equal);
    c.interrupted = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    if (!await_successor(&c, listener))
        log_line("no daemon has come within the session timeout, so the mount is dead");
    return 0;
}

static ssize_t ask_address(int mount, struct sockaddr_un *address)
{
    g_autofree char *path = text_format("/proc/self/fd/%d", mount);

    return getxattr(path, ADDRESS_ATTRIBUTE, address, sizeof *address);
}

bool caretaker_is_waiting(int mount)
{
    return ask_address(mount, &(struct sockaddr_un){0}) > 0;
}

bool caretaker_take_over(int mount, struct inheritance *inheritance)
{
    struct sockaddr_un address;
    struct buffer *calls = &inheritance->calls;
    ssize_t len = ask_address(mount, &address);
    int caretaker = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    *inheritance = (struct inheritance){.fuse_fd = -1, .ledger_fd = -1};
    if (len > 0 && connect(caretaker, (void *)&address, (socklen_t)len) == 0 &&
        own_users_peer(caretaker) != 0) {
        inheritance->fuse_fd = pass_descriptor(caretaker, -1);
        inheritance->ledger_fd = pass_descriptor(caretaker, -1);
        for (; len > 0; calls->len += (size_t)MAX(len, 0)) {
            buffer_reserve(calls, FUSE_MIN_READ_BUFFER);
            len = read(caretaker, calls->at + calls->len, FUSE_MIN_READ_BUFFER);
        }
        fcntl(inheritance->fuse_fd, F_SETFL, 0);
    }
    close(caretaker);
    return inheritance->ledger_fd >= 0;
}
