/* backup.c: `coordd backup`. The file gets its name only once it has been read back whole. */
#include "lib/base.h"
#include "lib/text.h"
#include "server/admin/console.h"
#include "server/admin/past_file.h"
#include "server/admin/tree_file.h"
#include "server/admin/verbs.h"
#include "server/replica/past_lane.h"
#include "server/store/directory.h"

#include <glib.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static char draft[PATH_MAX];

static void remove_draft_and_die(int signal)
{
    unlink(draft);
    (void)raise(signal);
}

static bool save_frame(void *file, const struct wire_frame *frame)
{
    struct bytes chunk = frame->payload;

    if (frame->type == WIRE_CHUNK && past_copy_unwrap(&chunk))
        return past_file_save(file, chunk);
    if (frame->type == WIRE_CHUNK)
        return tree_file_save(file, (struct disk_tree_job){.records = frame->payload});
    return frame->type != WIRE_DONE || tree_file_end_backup(file, frame->zxid);
}

static int fetch_draft(struct console *console)
{
    struct tree_file file;
    struct console_request request = {
        .frame.type = WIRE_ASK_BACKUP, .take = save_frame, .context = &file};
    int status = tree_file_create(&file, draft, TREE_STORE_NEW_BACKUP)
                     ? console_ask(console, &request)
                     : EXIT_FAILURE;

    tree_file_close(&file);
    return status;
}

static int publish_draft(const char *path)
{
    struct tree_file_position position;
    struct tree *tree = tree_file_load(draft, TREE_STORE_OLD_BACKUP, &position);

    if (!tree)
        return EXIT_FAILURE;

    uint64_t nodes = tree_usage(tree).nodes;
    tree_free(tree);
    if (!past_file_load(draft, position.history_checksum, NULL))
        return EXIT_FAILURE;
    if (rename(draft, path) != 0 || !directory_sync_parent(path))
        return command_fail(EXIT_FAILURE, text_format("%s: %s", path, strerror(errno)));
    printf("saved %" PRIu64 " nodes at zxid %" PRIu64 "\n", nodes, position.zxid);
    return EXIT_SUCCESS;
}

static int back_up(struct console *console, const struct command *command)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGTERM};
    struct sigaction cleanup = {.sa_handler = remove_draft_and_die, .sa_flags = (int)SA_RESETHAND};
    const char *path = command->operand;
    struct stat existing;

    if (strcmp(path, "-") == 0 || (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode)))
        return command_fail(EXIT_USAGE, text_format("%s: a backup must be a regular file", path));
    snprintf(draft, sizeof draft, "%s.partial-XXXXXX", path);

    int fd = mkstemp(draft);
    if (fd < 0)
        return command_fail(EXIT_FAILURE, text_format("%s: %s", path, strerror(errno)));
    close(fd);
    for (size_t i = 0; i < COUNT(signals); i++) {
        if (signal(signals[i], SIG_IGN) != SIG_IGN) /* Else it runs under nohup, say. */
            sigaction(signals[i], &cleanup, NULL);
    }

    int status = fetch_draft(console);
    if (status == EXIT_SUCCESS)
        status = publish_draft(path);
    if (status != EXIT_SUCCESS)
        unlink(draft);
    return status;
}

int run_backup(const struct command *command)
{
    return console_run(command, back_up);
}
