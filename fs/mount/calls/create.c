/* create.c: open(O_CREAT) of a name that the kernel found missing. The name is reserved in the
 * call, so that nothing can keep the file from being published later. */
#include "fs/mount/calls/steps.h"

#include <coord/permissions.h>
#include <fcntl.h>
#include <unistd.h>

/* r->subject is the directory itself, where r->file may be one of its boxes. */
static struct creation creation_of(const struct request *r)
{
    unsigned boxes = r->file->boxes;

    return (struct creation){.dir = r->subject,
                             .name = r->call.name,
                             .boxes = boxes,
                             .is_exclusive = r->call.flags & O_EXCL && !(boxes & BOX_SEQUENTIAL),
                             .mode = r->call.mode,
                             .process = request_process(r)};
}

static int check_name(const struct file *dir, const char *name)
{
    struct bytes bytes = bytes_of_text(name);
    int error = coord_name_check(bytes);

    if (dir->boxes & BOX_SEQUENTIAL && bytes.len + COORD_SEQUENCE_DIGITS > COORD_NAME_BYTES_MAX)
        return -ENAMETOOLONG;
    if (error == 0 && dir->node->stat.in_zk_subtree)
        return coord_name_check_zk(bytes);
    return error;
}

/* The file has come since the kernel looked, so the kernel has checked nothing about it. */
static void open_latecomer(struct request *r, struct file *file)
{
    uint32_t groups[COORD_GROUPS_MAX];
    struct coord_caller caller = request_caller(r, groups);
    int flags = (int)r->call.flags;
    int want = (open_writes(flags) ? W_OK : 0) | ((flags & O_ACCMODE) != O_WRONLY ? R_OK : 0);

    if (!path_confirm(r))
        return;
    if (S_ISLNK(file_mode(file)) && path_may_reopen(r))
        path_retry(r);
    else if (!file_has_versions(file))
        request_reply(r, S_ISLNK(file_mode(file)) ? -ELOOP : -EISDIR);
    else if (!coord_stat_permits(&file->node->stat, caller.uid, groups, caller.group_count, want))
        request_reply(r, -EACCES);
    else if (await_late_drafts(r, file))
        open_created(r, file, false);
}

/* As if the caller removed the old registration, which the sticky bit may forbid. */
static int takeover_refusal(const struct request *r, const struct file *old)
{
    const struct coord_stat *dir = &r->file->node->stat, *stat = &old->node->stat;

    if (stat->life != COORD_REGISTRATION || old->birth)
        return -EEXIST;
    return coord_sticky_permits(dir->mode, dir->uid, stat->uid, r->call.caller.uid) ? 0 : -EPERM;
}

static void unreserve(struct request *r, int error)
{
    struct creation creation = creation_of(r);
    struct coord_op op = creation_reservation(&creation, COORD_OP_UNRESERVE);

    (void)error;
    cluster_submit(&r->mount->cluster, &op, NULL, NULL);
}

/* A reservation whose result nobody waits for may still be made. */
static void unreserve_if_sent(struct request *r, int error)
{
    if (r->may_apply)
        unreserve(r, error);
}

static void find_occupant(struct request *r)
{
    file_assign(&r->occupant,
                r->file->boxes & BOX_SEQUENTIAL ? NULL : file_ref_child(r->subject, r->call.name));
}

static void begin_file(struct request *r)
{
    uint32_t groups[COORD_GROUPS_MAX];
    struct creation creation = creation_of(r);

    find_occupant(r);
    int error = r->occupant && creation.boxes ? takeover_refusal(r, r->occupant) : 0;

    if (error != 0) {
        request_reply(r, error);
    } else if (!births_have_id(&r->mount->births)) {
        request_wait_for_news(r);
    } else {
        r->failing = NULL;
        creation.creator = request_caller(r, groups);
        file_assign(&r->occupant, birth_begin(&r->mount->births, &creation, r->has_reserved));
        open_created(r, r->occupant, true);
    }
}

static void on_reserved(struct request *r, const struct coord_result *result)
{
    struct creation creation = creation_of(r);

    find_occupant(r);
    r->has_reserved = result->error == 0;
    r->failing = r->has_reserved ? unreserve : NULL;
    r->room.directory = result->error == 0 ? result->ops[0].quota_directory : 0;
    if (result->error == 0)
        request_run(r, begin_file);
    else if (result->error == -EEXIST && r->occupant && !creation.is_exclusive && !creation.boxes)
        r->step(r);
    else
        request_reply(r, result->error);
}

static void reserve(struct request *r)
{
    struct creation creation = creation_of(r);
    struct coord_op op = creation_reservation(&creation, COORD_OP_RESERVE);
    struct coord_txn txn = request_txn(r, &op);

    /* The first rules have no reservation that several creators can share. */
    if (!creation.is_exclusive && !cluster_has_newest_rules(&r->mount->cluster)) {
        if (path_confirm(r))
            begin_file(r);
    } else {
        r->failing = unreserve_if_sent;
        path_commit(r, &txn, on_reserved);
    }
}

static void create_in_listed(struct request *r)
{
    struct creation creation = creation_of(r);

    find_occupant(r);
    if (r->occupant && !creation.is_exclusive && !creation.boxes)
        open_latecomer(r, r->occupant);
    else if (r->occupant && r->occupant->birth)
        request_reply(r, -EEXIST);
    else if (quota_allows(r, NULL, 0, 0))
        reserve(r);
}

void call_create(struct request *r)
{
    struct cluster *c = &r->mount->cluster;
    struct node *node = r->file->node;
    int error = check_name(r->file, r->call.name);

    if (!request_may_write(r) || !open_fits_memory(r) || (node->removed && !path_confirm(r)))
        return;
    if (node->removed) {
        request_reply(r, -ENOENT);
    } else if (r->file->role == ROLE_NODE && strcmp(r->call.name, COORD_NAME_DATA) == 0) {
        file_assign(&r->occupant, file_ref_for(c, node, ROLE_DATA, 0));
        open_latecomer(r, r->occupant);
    } else if (error != 0) {
        request_reply(r, error);
    } else if (request_await(r, mirror_list(&c->mirror, node))) {
        file_assign(&r->subject, file_ref_for(c, node, ROLE_NODE, 0));
        create_in_listed(r);
    }
}
