/* lock.c: `coord lock`. The lock is the flock(2) of PATH, so flock(1) and coord exclude each other.
 * A semaphore's users line up in PATH.slots, and those at the front take PATH's lock shared. */
#include "fs/cli/io/report.h"
#include "fs/cli/read/node.h"
#include "fs/cli/run/lock_holder.h"
#include "fs/cli/verbs/verbs.h"
#include "fs/cli/wait/waiter.h"
#include "lib/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define SLOTS_KEY "\nslots="

enum { SLOTS_MAX = 10000 };

struct lock {
    struct holder holder;
    int operation;
    size_t slots; /* 0 unless it is a semaphore. */
    /* The --slots of the semaphore's other users, if it is not ours; else 0. */
    uint64_t slots_of_others;
    struct ticket slot;
};

static int open_slots(struct lock *lock, const struct location *file)
{
    char *name = text_format("%s.slots", strrchr(file->path, '/') + 1);
    int fd = node_open(file->dir, name);

    if (fd == -ENOENT)
        fd = mkdirat(file->dir, name, ACCESSPERMS) == 0 || errno == EEXIST
                 ? node_open(file->dir, name)
                 : -errno;
    free(name);
    lock->slot.dir = fd;
    return fd < 0 ? fd : 0;
}

/* The first in line says how many slots there are, so the number can change once the semaphore is
 * idle. Returns -EINVAL if that ticket names another number. */
static int check_slot_count(struct lock *lock)
{
    struct sequence line = {0};
    struct buffer text = {0};
    int error = sequence_list(&line, lock->slot.dir, lock->slot.prefix);

    if (error == 0 && line.count > 0)
        error = node_read(lock->slot.dir, numbered_name(lock->slot.prefix, line.at[0]).text, &text,
                          NULL);
    char *key = error == 0 && text.len > 0 ? strstr((char *)text.at, SLOTS_KEY) : NULL;
    uint64_t slots;
    if (key && text_to_number(text_trim(key + strlen(SLOTS_KEY)), 1, SLOTS_MAX, &slots) &&
        slots != lock->slots) {
        lock->slots_of_others = slots;
        error = -EINVAL;
    }
    buffer_free(&line.store);
    buffer_free(&text);
    return error == -ENOENT && line.count > 0 ? LOOK_AGAIN : error == -EACCES ? 0 : error;
}

static int look_for_slot(struct lock *lock, const struct location *file)
{
    char *text = text_format("%s" SLOTS_KEY "%zu\n", ticket_own_name(), lock->slots);
    int result = lock->slot.dir >= 0 ? 0 : open_slots(lock, file);

    if (result == 0 && lock->slot.fd < 0)
        result = check_slot_count(lock);
    if (result == 0)
        result = ticket_create(&lock->slot, bytes_of_text(text));
    free(text);
    if (result == 0) /* Again, since two callers may have found the line empty. */
        result = check_slot_count(lock);
    if (result == 0 && (result = ticket_look_ahead(&lock->slot, lock->slots)) == -ENOENT)
        return ticket_loss(&lock->slot);
    return result;
}

/* Returns LOOK_AGAIN if the file lost its name meanwhile: others would lock its successor. */
static int lock_file(struct lock *lock, const struct location *file)
{
    const char *name = strrchr(file->path, '/') + 1;
    int create = file->node < 0 ? O_CREAT : 0;
    int fd = openat(file->dir, name, O_RDONLY | O_CLOEXEC | create, DEFFILEMODE);
    int error = fd < 0 ? -errno : waiter_flock(fd, lock->operation);
    uint64_t locked_id, named_id;

    if (error == 0 && (error = node_id(fd, "", &locked_id)) == 0 &&
        (error = node_id(file->dir, name, &named_id)) == 0 && named_id == locked_id) {
        lock->holder.locked = fd;
        return 0;
    }
    node_close(&fd);
    return error == 0 || error == -ENOENT ? LOOK_AGAIN : error;
}

static bool has_lost_turn(const struct lock *lock)
{
    return lock->holder.session != 0 && lock->holder.session != waiter_status()->session;
}

static int look(void *context)
{
    struct lock *lock = context;
    struct location file;
    int result =
        waiter_find(&file, lock->holder.path,
                    LOCATION_FRESH | LOCATION_FILE | LOCATION_FOLLOW | LOCATION_MAKE_PARENTS);

    if (result == -EISDIR || (result == 0 && S_ISDIR(file.type)))
        report_usage("%s: a directory cannot be locked across hosts; name a file",
                     lock->holder.path);
    if (result == 0 && has_lost_turn(lock))
        result = -ELAPSED;
    if (result == 0)
        lock->holder.session = waiter_status()->session;
    if (result == 0 && lock->slots > 0)
        result = look_for_slot(lock, &file);
    if (result == 0)
        result = lock_file(lock, &file);
    location_close(&file);
    return result;
}

static int run_lock(const struct args *args)
{
    struct lock lock = {
        .holder.path = args->operands[0],
        .operation =
            args->options[OPTION_SHARED] || args->options[OPTION_SLOTS] ? LOCK_SH : LOCK_EX,
        .slot = {.dir = -1, .prefix = "slot-", .fd = -1},
    };

    args_at_most_one(args, TAKES(SHARED) | TAKES(SLOTS));
    args_at_most_one(args, TAKES(NO_WAIT) | TAKES(TIMEOUT));
    if (args->options[OPTION_SLOTS]) {
        lock.slots = args_option_number(args, OPTION_SLOTS, 1, SLOTS_MAX);
        lock.holder.ticket = &lock.slot;
    }
    int error = waiter_await(look, &lock);
    if (error == 0)
        return holder_run(&lock.holder, args->command);
    ticket_remove(&lock.slot);
    if (lock.slots_of_others != 0)
        report_usage("%s: its users have --slots %" PRIu64 ", not %zu", lock.holder.path,
                     lock.slots_of_others, lock.slots);
    if (error == -EDEADLINE && args->options[OPTION_NO_WAIT])
        return report_unmet("%s: held by another", lock.holder.path);
    return report_error(error, lock.holder.path);
}

const struct verb verb_lock = {
    .name = "lock",
    .run = run_lock,
    .synopsis = "[--shared | --slots N] [-n] PATH -- CMD...",
    .options = TAKES_COMMON | TAKES(TIMEOUT) | TAKES(SHARED) | TAKES(SLOTS) | TAKES(NO_WAIT),
    .operands_min = 1,
    .operands_max = 1,
    .command = COMMAND_REQUIRED,
    .summary = "Run a command while holding a lock",
    .details = "Callers are served in the order in which they came. If the lock is lost, CMD\n"
               "and all that it started are stopped. COORD_FENCE is set to a number that is\n"
               "higher than any earlier holder's.",
    .example = "coord lock --timeout 600 /coord/locks/migrate -- ./migrate.sh",
};
