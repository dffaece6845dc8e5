/* past.c: DIR/@at, and all below it. Nothing of the past is cached: every lookup and open asks the
 * server, which judges the caller by the modes of that moment, and knows what has been purged. */
#include "fs/mount/inodes/past.h"
#include "fs/mount/calls/steps.h"

#include <inttypes.h>
#include <unistd.h>

enum { GATE_MODE = 0555, ZXID_DIGITS_MAX = 19 };

static void reply_subject(struct request *r, const struct past_subject *subject)
{
    struct mount *m = r->mount;
    struct file *file = past_ref(&m->cluster, m->pasts, r->inode->id, r->call.name, subject);
    struct inode *inode = inode_ref_common(&m->inodes, file);

    file_unref(file);
    reply_found(r, inode);
}

/* Finds @at or @at/now. They have no moment, so their directory's id sets their inode numbers
 * apart. */
static void find_fixture(struct request *r, enum past_kind kind)
{
    const struct coord_stat *dir = &r->file->node->stat;
    struct coord_stat stat = {.id = dir->id,
                              .kind = kind == PAST_GATE ? COORD_DIRECTORY : COORD_SYMLINK,
                              .mode = kind == PAST_GATE ? GATE_MODE : ACCESSPERMS,
                              .size = kind == PAST_GATE ? 0 : ZXID_DIGITS_MAX,
                              .uid = dir->uid,
                              .gid = dir->gid,
                              .atime_ns = dir->atime_ns,
                              .mtime_ns = dir->mtime_ns,
                              .ctime_ns = dir->ctime_ns};

    reply_subject(r, &(struct past_subject){kind, ROLE_NODE, stat, ~dir->id,
                                            kind == PAST_GATE ? "" : COORD_NAME_NOW});
}

void past_find_gate(struct request *r)
{
    find_fixture(r, PAST_GATE);
}

void past_ask(struct request *r, uint8_t kind, const char *name, const char *cursor,
              request_answer *answer)
{
    const struct past *past = r->file->past;
    g_autofree char *path = g_strconcat(past->path, *past->path && *name ? "/" : "", name, NULL);

    request_ask_past(r,
                     &(struct coord_past_query){.kind = kind,
                                                .at = COORD_ROOT_ID,
                                                .path = bytes_of_text(path),
                                                .moment = {COORD_AT_ZXID, past->zxid},
                                                .cursor = bytes_of_text(cursor)},
                     answer);
}

static void on_found(struct request *r, const struct coord_answer *answer)
{
    g_autofree char *path = text_of(answer->text);

    if (r->file->past->kind == PAST_GATE && answer->node.stat.kind != COORD_DIRECTORY)
        request_reply(r, -ENOTDIR);
    else
        reply_subject(
            r, &(struct past_subject){PAST_NODE, ROLE_NODE, answer->node.stat, answer->zxid, path});
}

static void find_moment(struct request *r)
{
    struct coord_past_query query = {.kind = COORD_PAST_STAT, .at = r->file->node->stat.id};

    if (!coord_moment_parse(r->call.name, &query.moment)) {
        request_reply(r, *r->call.name == '.' || *r->call.name == '@' ? -ENOENT : -EINVAL);
        return;
    }
    bool is_seen = query.moment.kind == COORD_AT_ZXID &&
                   query.moment.value <= cluster_status(&r->mount->cluster)->zxid;
    if (is_seen || request_catch_up(r))
        request_ask_past(r, &query, on_found);
}

static void look_up(struct request *r)
{
    const struct past *dir = r->file->past;
    const char *name = r->call.name;
    int error = coord_name_check(bytes_of_text(name));

    if (!request_may_read(r))
        return;
    if (dir->kind == PAST_GATE && strcmp(name, COORD_NAME_NOW) == 0)
        find_fixture(r, PAST_NOW);
    else if (dir->kind == PAST_GATE)
        find_moment(r);
    else if (strcmp(name, COORD_NAME_DATA) == 0)
        reply_subject(
            r, &(struct past_subject){PAST_NODE, ROLE_DATA, dir->node.stat, dir->zxid, dir->path});
    else if (error != 0)
        request_reply(r, error == -EINVAL ? -ENOENT : error);
    else
        past_ask(r, COORD_PAST_STAT, name, "", on_found);
}

static void reply_link(struct request *r, struct bytes target)
{
    walk_note_link(walk_find(&r->mount->walks, r->call.caller.thread));
    request_reply_bytes(r, target);
}

static void on_link_read(struct request *r, const struct coord_answer *answer)
{
    g_autofree char *target = text_of(answer->node.data);

    reply_link(r, bytes_of(target, answer->node.data.len));
}

static void read_link(struct request *r)
{
    if (!request_may_read(r))
        return;
    if (r->file->past->kind == PAST_NODE) {
        past_ask(r, COORD_PAST_READ, "", "", on_link_read);
    } else if (request_catch_up(r)) {
        g_autofree char *zxid =
            g_strdup_printf("%" PRIu64, cluster_status(&r->mount->cluster)->zxid);

        reply_link(r, bytes_of_text(zxid));
    }
}

/* The answer is NULL for the gate. The value is its readers' alone, and goes with the last. */
static void on_opened(struct request *r, const struct coord_answer *answer)
{
    struct node *node = r->file->node;
    bool is_file = file_has_versions(r->file);

    if (is_file) {
        node->value = value_new(answer->node.data);
        value_stamp(node->value, &node->stat);
    }
    struct handle *handle =
        handle_new(&r->mount->handles, r->inode, NULL, &r->call.caller, (int)r->call.flags);

    value_assign(&node->value, NULL);
    handle_charge(handle, 0);
    request_send(r, &(struct reply){REPLY_OPENED, .open = {handle->opening.id, is_file}});
}

/* A directory is asked for too, since many programs take a failed readdir for its end. */
static void open_past(struct request *r)
{
    if (open_writes((int)r->call.flags))
        request_reply(r, -EROFS);
    else if (!open_fits_memory(r) || !request_may_read(r))
        return;
    else if (r->file->past->kind == PAST_GATE)
        on_opened(r, NULL);
    else
        past_ask(r, file_has_versions(r->file) ? COORD_PAST_READ : COORD_PAST_LIST, "", "",
                 on_opened);
}

static void get_attributes(struct request *r)
{
    request_send(r, &(struct reply){REPLY_ATTRIBUTES, .attributes = inode_stat(r->inode),
                                    .is_cacheable = true});
}

static void get_field(struct request *r)
{
    static const char *const KEPT[] = {"user.coord.version", "user.coord.czxid", "user.coord.mzxid",
                                       "user.coord.ttl_ms", NULL};

    if (g_strv_contains(KEPT, r->call.name))
        call_getxattr(r);
    else
        request_reply(r, -ENODATA);
}

static void read_value(struct request *r)
{
    request_reply_bytes(r, value_slice(handle_value(r->handle), r->call.offset, r->call.size));
}

/* Nobody can write, so any number of readers may hold a lock without the servers' knowing. */
static void lock(struct request *r)
{
    request_reply(r, r->call.lock.unlocks || r->call.lock.range.shared ? 0 : -EROFS);
}

static void test_lock(struct request *r)
{
    request_send(r, &(struct reply){.kind = REPLY_LOCK});
}

static void succeed(struct request *r)
{
    request_reply(r, 0);
}

static void refuse(struct request *r)
{
    request_reply(r, -EROFS);
}

static void test_access(struct request *r)
{
    request_reply(r, r->call.flags & W_OK ? -EROFS : 0);
}

request_step *past_step(const struct request *r)
{
    static request_step *const STEPS[CALL_KINDS] = {
        [CALL_LOOKUP] = look_up,      [CALL_GETATTR] = get_attributes,
        [CALL_READLINK] = read_link,  [CALL_OPEN] = open_past,
        [CALL_GETXATTR] = get_field,  [CALL_STATFS] = call_statfs,
        [CALL_READ] = read_value,     [CALL_READDIR] = call_readdir_past,
        [CALL_FLUSH] = succeed,       [CALL_RELEASE] = call_release,
        [CALL_FSYNC] = succeed,       [CALL_LOCK] = lock,
        [CALL_TEST_LOCK] = test_lock, [CALL_IOCTL] = call_ioctl,
        [CALL_POLL] = call_poll,      [CALL_ACCESS] = test_access,
    };

    if (!r->inode->file->past && !(r->to_dir && r->to_dir->file->past))
        return NULL;
    return STEPS[r->call.kind] ? STEPS[r->call.kind] : refuse;
}
