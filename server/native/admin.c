/* admin.c: administrative requests. Lists and backups are *jobs*. A job begins with a sync, so that
 * it is not stale, and goes out in slices as fast as the administrator reads them. */
#include "lib/base.h"
#include "server/native/state.h"
#include "server/zab/zab.h"

#include <glib.h>

void native_send_done(struct native *n, int error, const char *why, uint64_t zxid)
{
    native_send(n, &(struct wire_frame){.type = WIRE_DONE,
                                        .error = error,
                                        .zxid = zxid,
                                        .text = bytes_of_text(error ? why : "")});
}

static void send_status(struct native *n)
{
    static const uint8_t roles[] = {[ZAB_ELECTING] = WIRE_ELECTING,
                                    [ZAB_FOLLOWER] = WIRE_FOLLOWER,
                                    [ZAB_OBSERVER] = WIRE_OBSERVER,
                                    [ZAB_LEADER] = WIRE_LEADER};
    struct zab_status status = zab_status(service_zab(n->service));
    const struct members *members = zab_members(service_zab(n->service));
    uint64_t learners = 0;

    for (uint32_t i = 0; i < members->count; i++)
        learners |= (uint64_t)(members->at[i].kind == MEMBER_LEARNER) << i;
    native_send_progress(
        n,
        (struct wire_frame){.type = WIRE_STATUS,
                            .status = {.id = status.id,
                                       .leader = status.leader,
                                       .role = roles[status.role],
                                       .rules = tree_rules(service_tree(n->service)),
                                       .speaks = status.speaks,
                                       .learners = learners,
                                       .connections = service_counters(n->service).connections}});
    native_send_members(n);
    native_send_done(n, 0, NULL, 0);
}

/* Sends one slice of the list of keys, and returns true at the end. */
static bool send_keys(struct native *n)
{
    const struct tree *tree = service_tree(n->service);
    struct bytes name = buffer_bytes(&n->job_name);
    const struct host_key_record *key =
        name.len ? tree_key(tree, name) : tree_next_key(tree, n->listed.key);
    struct buffer *out = native_writer(n);
    size_t opened = wire_begin(out, &(struct wire_frame){.type = WIRE_CHUNK});

    for (; key && out->len - opened < NATIVE_CHUNK_BYTES;
         key = name.len ? NULL : tree_next_key(tree, key->serial)) {
        record_encode(out, &(struct record){.table = RECORD_KEY, .host_key = *key});
        n->listed.key = key->serial;
    }
    buffer_close_sized(out, opened);
    return !key;
}

static bool send_slice(struct native *n)
{
    if (n->job == WIRE_ASK_SESSIONS)
        return native_list_sessions(n);
    return n->job == WIRE_ASK_LOCKS ? native_list_locks(n) : send_keys(n);
}

void native_admin_continue(struct native *n)
{
    bool backup = n->job == WIRE_ASK_BACKUP;

    if (!n->job_ready || connection_is_congested(n->connection))
        return;
    if (backup && !n->cut && n->version == WIRE_VERSION_FIRST &&
        tree_rules(service_tree(n->service)) > COORD_RULES_FIRST) {
        native_send_done(n, -EPROTONOSUPPORT,
                         "this coordd is too old to store the cluster's data: upgrade it", 0);
        n->job = 0;
    } else if (backup) {
        native_backup_continue(n);
    } else if (send_slice(n)) {
        native_send_done(n, 0, NULL, 0);
        n->job = 0;
    } else {
        connection_wake(n->connection);
    }
}

static void on_synced(void *context, uint64_t token)
{
    struct native *n = context;

    (void)token;
    n->job_ready = true;
    connection_wake(n->connection);
}

static void on_result(void *context, uint64_t request, const struct tree_outcome *outcome)
{
    struct native *n = context;
    int error = outcome->result.error;
    bool unknown_session = request == WIRE_EXPIRE && error == -COORD_EEXPIRED;
    const char *why = unknown_session ? "there is no such session" : strerror(-error);

    native_send(n, &(struct wire_frame){.type = WIRE_DONE,
                                        .error = error,
                                        .number = outcome->result.failed_op,
                                        .text = bytes_of_text(error ? why : "")});
    if (--n->proposed == 0)
        connection_wake(n->connection);
}

static struct service_client *administrator(struct native *n)
{
    static const struct service_handlers handlers = {.synced = on_synced, .result = on_result};

    if (!n->client)
        n->client = service_attach(n->service, &(struct service_attachment){
                                                   .connection = n->connection,
                                                   .sessionless = true,
                                                   .handlers = &handlers,
                                                   .context = n,
                                               });
    return n->client;
}

/* Returns false if the request must wait. The entry is checked first, because one that servers
 * cannot apply would stop them all, and again at each start. */
static bool propose(struct native *n, struct bytes encoded)
{
    struct tree_entry entry;

    if (encoded.len > TREE_ENTRY_BYTES_MAX || tree_entry_decode(encoded, &entry) != 0 ||
        (entry.kind != TREE_IMPORT && entry.kind != TREE_SET && entry.kind != TREE_SET_KEY &&
         entry.kind != TREE_EXPIRE_SESSION)) {
        native_refuse(n, -EINVAL, "that is not an entry that an administrator may propose");
        return true;
    }
    if (tree_entry_rules(&entry) > tree_rules(service_tree(n->service))) {
        if (service_is_busy(administrator(n)))
            return false;
        native_send_done(n, -COORD_ERULES, COORD_ERULES_TEXT, 0);
        return true;
    }
    if (service_is_full(administrator(n)))
        return false;
    n->proposed++;
    service_propose(n->client, WIRE_PROPOSE, encoded);
    return true;
}

static void expire(struct native *n, uint64_t session)
{
    struct buffer entry = {0};

    tree_entry_encode(&entry,
                      &(struct tree_entry){.kind = TREE_EXPIRE_SESSION, .session = session});
    n->proposed++;
    service_propose(administrator(n), WIRE_EXPIRE, buffer_bytes(&entry));
    buffer_free(&entry);
}

static void change_members(struct native *n, const struct wire_frame *frame)
{
    struct bytes address = frame->member.address;
    struct member member = {.id = frame->member.id,
                            .kind = frame->member.observer ? MEMBER_OBSERVER : MEMBER_VOTER};
    const char *why = "a member needs an id and an address";
    int error = -EINVAL;

    connection_establish(n->connection);
    if (frame->type == WIRE_MEMBER_REMOVE) {
        error = zab_remove_member(service_zab(n->service), member.id, &why);
    } else if (member.id != 0 && address.len > 0 && address.len <= MEMBER_ADDRESS_BYTES_MAX &&
               !memchr(address.at, '\0', address.len)) {
        memcpy(member.address, address.at, address.len);
        error = zab_add_member(service_zab(n->service), &member, &why);
    }
    native_send_done(n, error, why, 0);
}

static bool may_ask(const struct native *n, uint8_t request)
{
    return request == WIRE_ASK_SESSIONS || request == WIRE_ASK_LOCKS
               ? connection_may_survey(n->connection)
               : connection_is_admin(n->connection);
}

bool native_admin_request(struct native *n, const struct wire_frame *frame)
{
    if (n->job || (n->proposed > 0 && frame->type != WIRE_PROPOSE))
        return false;
    n->phase = NATIVE_ADMIN;

    /* A key that this server does not know may have been issued a moment ago. */
    int key_error = connection_rights(n->connection).error;
    if (!wire_is_admin_request(frame->type)) {
        native_refuse_frame(n);
    } else if (key_error == -EKEYREVOKED) {
        native_refuse(n, key_error, connection_refuse_key(n->connection, key_error));
    } else if (frame->type == WIRE_ASK_STATUS) {
        send_status(n);
    } else if (!may_ask(n, frame->type)) {
        connection_log(n->connection, "refused", "an administrative request needs the server key");
        native_send_done(n, -EACCES, "that needs the server key", 0);
        connection_finish(n->connection);
    } else if (frame->type == WIRE_PROPOSE) {
        return propose(n, frame->payload);
    } else if (frame->type == WIRE_EXPIRE) {
        expire(n, frame->number);
    } else if (frame->type == WIRE_MEMBER_ADD || frame->type == WIRE_MEMBER_REMOVE) {
        change_members(n, frame);
    } else {
        n->job = frame->type;
        n->job_ready = false;
        n->listed.session = n->listed.lock = n->listed.key = 0;
        n->job_name.len = 0;
        buffer_put(&n->job_name, frame->text.at, frame->text.len);
        service_sync(administrator(n), 1);
    }
    return true;
}
