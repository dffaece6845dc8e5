#include "fs/mount/kernel/image.h"
#include "fs/mount/handover/state.h"
#include "fs/mount/inodes/inode.h"
#include "fs/mount/kernel/attach.h"
#include "fs/mount/kernel/copy_file.h"
#include "fs/mount/kernel/device.h"

#include <err.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/mman.h>

enum { TRIAL_CLOSE_WAIT_MS = 1000 };

struct image {
    struct options options;
    char *names;
    bool was_connected;
    pid_t asker;
    dev_t device;
    int fuse_fd;
    struct buffer calls;
    struct guard_handover guard;
    int ledger_fd;
    pid_t helper;
    struct child caretaker;
};

// clang-format off
#define MOUNT_OPTIONS(F) F(stale_reads, NUMBER) F(fresh_reads, NUMBER) F(root, TEXT) \
    F(checks_modes, NUMBER) F(is_read_only, NUMBER) F(keep, TEXT) F(mountpoint, TEXT)
CARRIER(mount_options, MOUNT_OPTIONS)

#define OPTIONS_FIELDS(F) F(source, TEXT) F(servers, TEXT) F(mountpoint, TEXT) F(keys, TEXT) \
    F(unsent_dir, TEXT) F(state_dir, TEXT) F(timeout_ms, NUMBER) F(logic, PART, mount_options) \
    F(foreground, NUMBER) F(insecure, NUMBER) F(ignore_lock_loss, NUMBER) F(no_exec, NUMBER)
CARRIER(options, OPTIONS_FIELDS)

#define GUARD(F) F(table_fd, NUMBER) F(socket, NUMBER) F(pid, NUMBER)
CARRIER(guard_handover, GUARD)

#define CHILD(F) F(pid, NUMBER) F(socket, NUMBER)
CARRIER(child, CHILD)

#define IMAGE(F) F(options, PART, options) F(names, TEXT) F(was_connected, NUMBER) \
    F(asker, NUMBER) F(device, NUMBER) F(fuse_fd, NUMBER) F(calls, PART, buffer) \
    F(guard, PART, guard_handover) F(ledger_fd, NUMBER) F(helper, NUMBER) F(caretaker, PART, child)
CARRIER(image, IMAGE)
// clang-format on

static void carry_identity(struct carrier *c, struct coord_identity *identity)
{
    CARRY_NUMBER(identity->client);
    CARRY_NUMBER(identity->session);
    CARRY_NUMBER(identity->last_number);
    CARRY_NUMBER(identity->zxid);
    CARRY_NUMBER(identity->lease_until_ms);
    CARRY_NUMBER(identity->timeout_ms);
    CARRY_NUMBER(identity->rules);
    CARRY_NUMBER(identity->key_zxid);
    CARRY_NUMBER(identity->key_has_changed);
    CARRY_NUMBER(identity->server_count);
    for (uint32_t i = 0; i < MIN(identity->server_count, COORD_SERVERS_MAX); i++) {
        g_autofree char *server = c->loads ? NULL : g_strdup(identity->servers[i]);
        CARRY_TEXT(server);
        g_strlcpy(identity->servers[i], server, sizeof identity->servers[i]);
    }
}

bool image_can_be_saved(const struct daemon *d)
{
    struct coord_identity identity;

    return d->jobs == 0 && mount_is_at_rest(d->mount) && guard_may_unlock(d->guard) &&
           coord_session_identity(coord_client_session(d->client), &identity);
}

int image_save(struct daemon *d, pid_t asker)
{
    struct coord_session *session = coord_client_session(d->client);
    struct image image = {
        .options = *d->options,
        .names = coord_client_save_names(d->client),
        .was_connected = coord_session_status(session)->state == COORD_CONNECTED,
        .asker = asker,
        .device = d->device,
        .fuse_fd = fuse_session_fd(d->fuse),
        .calls = device_unanswered_calls(d),
        .guard = guard_hand_over(d->guard),
        .ledger_fd = d->ledger.fd,
        .helper = d->helper.pid,
        .caretaker = d->caretaker,
    };
    struct coord_identity identity;
    struct carrier c;

    INVARIANT(coord_session_identity(session, &identity));
    carrier_begin_saving(&c);
    carry_image(&c, &image);
    carry_identity(&c, &identity);
    mount_carry(&c, d->mount);
    carrier_finish(&c);

    int fd = memfd_create(STATE_VARIABLE, MFD_CLOEXEC);
    if (fd >= 0 && write(fd, c.out.at, c.out.len) != (ssize_t)c.out.len) {
        close(fd);
        fd = -1;
    }
    buffer_free(&c.out);
    buffer_free(&image.calls);
    free(image.names);
    return fd;
}

void image_lend(const struct daemon *d, posix_spawn_file_actions_t *trial)
{
    int table_fd = guard_hand_over(d->guard).table_fd;

    posix_spawn_file_actions_adddup2(trial, table_fd, table_fd);
    posix_spawn_file_actions_adddup2(trial, d->ledger.fd, d->ledger.fd);
}

void image_bequeath(const struct daemon *d, bool bequeaths)
{
    struct guard_handover guard = guard_hand_over(d->guard);
    const int fds[] = {fuse_session_fd(d->fuse), guard.table_fd, guard.socket, d->ledger.fd,
                       d->caretaker.socket};

    for (size_t i = 0; i < COUNT(fds); i++)
        fcntl(fds[i], F_SETFD, bequeaths ? 0 : FD_CLOEXEC);
}

/* Leaves the daemon locked, so that nothing has happened outside this process yet. */
static struct image load(struct daemon *d, struct options *options, int state_fd)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(state_fd, FALSE, NULL);
    struct coord_identity identity = {0};
    struct image image = {0};
    struct carrier c;

    if (!file)
        errx(1, "cannot read the daemon's state");
    if (!carrier_begin_loading(
            &c, bytes_of(g_mapped_file_get_contents(file), g_mapped_file_get_length(file))))
        errx(1, "the daemon's state has version %u, and this program knows version %d", c.version,
             CARRIER_VERSION);
    carry_image(&c, &image);
    carry_identity(&c, &identity);
    if (c.in.failed)
        errx(1, "the daemon's state is damaged");
    *options = image.options;
    d->device = image.device;
    d->guard = guard_adopt(image.guard.table_fd, -1, 0);
    if (!d->guard || !ledger_adopt(&d->ledger, image.ledger_fd))
        errx(1, "the daemon's shared memory has a version that this program does not know");
    daemon_init(d, options, &identity, image.names);
    mount_carry(&c, d->mount);
    if (!carrier_finish(&c))
        errx(1, "the daemon's state is damaged");
    close(state_fd);
    return image;
}

static void on_trial_connected(void *connected)
{
    sem_post(connected);
}

/* A program that the servers do not understand, or that cannot use the keys, would lose the
 * session. */
static void try_cluster(const struct options *o, const char *names)
{
    static const struct coord_handlers HANDLERS = {.connected = on_trial_connected};
    struct timespec deadline =
        timespec_of(g_get_monotonic_time() * 1000 + (int64_t)connect_wait_ms(o) * 1000 * 1000);
    sem_t connected;

    sem_init(&connected, 0, 0);
    struct coord_client *client =
        client_for(o, (struct coord_client_options){
                          .handlers = &HANDLERS, .context = &connected, .saved_names = names});
    coord_client_unlock(client);
    if (sem_clockwait(&connected, CLOCK_MONOTONIC, &deadline) != 0) {
        coord_client_lock(client);
        client_log_trouble(client);
        _exit(1);
    }
    coord_client_close(client, TRIAL_CLOSE_WAIT_MS);
}

void image_try(struct daemon *d, struct options *options)
{
    d->host.note = NULL; /* A trial must not write to the running daemon's ledger. */
    struct image image = load(d, options, STDIN_FILENO);

    if (!attach_is_in_place(d))
        errx(1, "%s no longer leads to this mount", options->mountpoint);
    if (image.was_connected)
        try_cluster(options, image.names);
    _exit(write(STDOUT_FILENO, TRIAL_PASSED, strlen(TRIAL_PASSED)) < 0);
}

pid_t image_resume(struct daemon *d, struct options *options, int state_fd)
{
    struct image image = load(d, options, state_fd);

    if (!options->foreground)
        leave_terminal();
    copy_file_reopen(d);
    device_open(d, image.fuse_fd);
    d->caretaker = image.caretaker;
    image_bequeath(d, false);
    /* The old guard and the old caretaker stay until the new ones exist. */
    int error = attach_children(d);
    if (error != 0)
        errx(1, "cannot start the mount's helpers: %s", strerror(-error));
    daemon_dismiss(d, image.guard.pid, image.guard.socket);
    daemon_dismiss(d, image.caretaker.pid, image.caretaker.socket);
    daemon_dismiss(d, image.helper, -1);
    device_resume(d, buffer_bytes(&image.calls));
    daemon_unlock(d);
    buffer_free(&image.calls);
    free(image.names);
    return image.asker;
}
