/* salvage.c: rebuilds the tree from a stopped server's checkpoint and log, for `coordd restore`. */
#include "server/admin/salvage.h"

#include "lib/base.h"
#include "lib/text.h"
#include "server/store/directory.h"
#include "server/store/log_store.h"
#include "server/tree/past/past.h"
#include "server/zab/batch.h"

#include <glib.h>
#include <unistd.h>

struct replay {
    struct tree *tree;
    struct tree_file_position *at;
};

static int replay_batch(void *replay, struct bytes encoded)
{
    struct replay *r = replay;
    struct batch *b = batch_decode(encoded);
    struct tree_outcome outcome;
    int error = 0;

    if (!b)
        return -EBADMSG;
    if (b->header.previous == r->at->zxid) {
        struct reader entries = reader_of(batch_body(b));

        while (b->header.kind == BATCH_ENTRIES && error == 0 && reader_has_more(&entries))
            error = tree_apply(r->tree, ++r->at->zxid, b->header.wall_ns, reader_sized(&entries),
                               &outcome);
        r->at->zxid = b->header.last;
    } else if (b->header.last > r->at->zxid) {
        error = -EBADMSG;
    }
    r->at->taken_ns = MAX(r->at->taken_ns, b->header.wall_ns);
    batch_unref(b);
    return error;
}

static struct tree *load(const char *data, struct tree_file_position *position,
                         struct past_store *past, struct buffer *stream)
{
    g_autofree char *path = text_format("%s/" TREE_STORE_FILE, data);
    struct replay replay = {tree_file_load(path, TREE_STORE_CHECKPOINTS, position), position};
    struct disk_promise promise;
    struct log_store log;

    if (!replay.tree || !past_file_salvage(data, tree_zxid(replay.tree), past) ||
        !past_file_check(past, past_store_install(past, tree_zxid(replay.tree)))) {
        tree_free(replay.tree);
        return NULL;
    }
    tree_stream_past(replay.tree, stream);
    if (log_store_open(&log, data, LOG_STORE_ANY_ID) != 0 ||
        log_store_load(&log, replay_batch, &replay, &promise) != 0) {
        log_line("%s", log.db.trouble);
        tree_free(replay.tree);
        replay.tree = NULL;
    }
    log_store_close(&log);
    return replay.tree;
}

struct tree *salvage_load(const char *data, struct tree_file_position *position,
                          struct past_store *past, struct buffer *stream)
{
    g_autofree char *error = NULL;
    int directory = directory_lock(data, &error);
    struct tree *tree = NULL;

    if (directory < 0) {
        log_line("%s", error);
        return NULL;
    }
    if (directory_has_data(directory))
        tree = load(data, position, past, stream);
    else
        log_line("%s is neither a backup nor a server's data directory", data);
    close(directory);
    return tree;
}
