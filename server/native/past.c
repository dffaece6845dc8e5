/* past.c: queries of the past. They are answered on another thread, in their own order, so the
 * connection's other requests go on meanwhile. One is under way at a time, which bounds the memory
 * of its answers and gives each connection its turn. */
#include "server/tree/past/past.h"
#include "lib/base.h"
#include "server/native/state.h"
#include "server/replica/past_lane.h"
#include "server/tree/path.h"

/* How far another host's clock may be ahead of this server's. */
#define FUTURE_NS_MAX INT64_C(5000000000)

static void send_answer(struct native *n, struct bytes encoded)
{
    native_send(n, &(struct wire_frame){.type = WIRE_PAST_ANSWER, .payload = encoded});
}

static void refuse(struct native *n, int error)
{
    struct coord_answer answer = {.error = error};
    struct buffer encoded = {0};

    wire_answer_put_head(&encoded, &answer, n->version);
    wire_answer_put_end(&encoded, &answer, false, n->version);
    send_answer(n, buffer_bytes(&encoded));
    buffer_free(&encoded);
}

/* Turns "so long ago" into a time or a zxid, and refuses a moment that is yet to come. */
static int resolve_moment(const struct native *n, struct coord_moment *moment)
{
    uint64_t now_ns = (uint64_t)MAX(service_wall_ns(n->service), 0);
    uint64_t zxid = service_zxid(n->service);

    if (moment->kind == COORD_AT_AGO && moment->value == 0)
        *moment = (struct coord_moment){COORD_AT_ZXID, zxid};
    else if (moment->kind == COORD_AT_AGO)
        *moment = (struct coord_moment){COORD_AT_TIME, now_ns - MIN(now_ns, moment->value)};
    bool has_come =
        moment->value <= (moment->kind == COORD_AT_ZXID ? zxid : now_ns + FUTURE_NS_MAX);
    return has_come ? 0 : -COORD_EFUTURE;
}

static int check_query(const struct native *n, const struct key_rights *rights,
                       const struct coord_past_query *query)
{
    const struct tree *tree = service_tree(n->service);
    struct node_record node;
    enum key_level level;
    struct bytes name;
    int error = query->path.len > COORD_PATH_BYTES_MAX ? -ENAMETOOLONG : 0;

    if (tree_rules(tree) < 2)
        return -COORD_ERULES;
    if (!service_past_lane(n->service)->has_driver || tree_past_limits(tree).bytes == 0)
        return -COORD_ENOHISTORY;
    for (struct path_walk walk = path_walk_of(query->path);
         error == 0 && path_walk_next(&walk, &name);)
        error = coord_name_check(name);
    if (error != 0 || memchr(query->cursor.at ?: (const uint8_t *)"", '\0', query->cursor.len))
        return error != 0 ? error : -EINVAL;
    return key_resolve(tree, rights, query->at, (struct bytes){0}, &node, &level);
}

/* Makes the input of a PAST_JOB_ANSWER. */
static int prepare(const struct native *n, struct bytes encoded, struct buffer *input)
{
    struct key_rights rights = connection_rights(n->connection);
    struct coord_past_query query;
    struct buffer path = {0};
    int error = coord_past_query_decode(encoded, &query);

    if (error != 0 || (error = check_query(n, &rights, &query)) != 0 ||
        (error = resolve_moment(n, &query.moment)) != 0)
        return error;
    if (rights.is_bound) {
        query.uid = rights.uid;
        query.groups[0] = rights.gid;
        query.group_count = 1;
    }
    tree_put_path_below_root(service_tree(n->service), query.at, query.path, &path);
    query.path = buffer_bytes(&path);
    buffer_sized(input, rights.is_limited ? rights.grants : key_every_right());
    coord_past_query_encode(input, &query);
    buffer_free(&path);
    return 0;
}

static void on_answered(void *context, struct past_job *job)
{
    struct native *n = context;

    n->past_job = NULL;
    if (job->error == -ECANCELED)
        refuse(n, -ECONNRESET);
    else
        send_answer(n, buffer_bytes(&job->output));
    connection_wake(n->connection);
}

void native_past_continue(struct native *n)
{
    while (!n->past_job && n->past_query_count > 0 && !connection_is_congested(n->connection)) {
        struct reader queries = reader_of(buffer_bytes(&n->past_queries));
        struct past_job job = {.kind = PAST_JOB_ANSWER, .done = on_answered, .context = n};
        int error = prepare(n, reader_sized(&queries), &job.input);

        buffer_consume(&n->past_queries, n->past_queries.len - queries.rest.len);
        n->past_query_count--;
        if (error != 0)
            refuse(n, error);
        else
            n->past_job = past_lane_add(service_past_lane(n->service), &job);
    }
}

void native_ask_past(struct native *n, struct bytes query)
{
    if (n->past_query_count == WIRE_WINDOW_QUERIES || query.len > COORD_PAST_QUERY_BYTES_MAX) {
        native_refuse_frame(n);
        return;
    }
    buffer_sized(&n->past_queries, query);
    n->past_query_count++;
    native_past_continue(n);
}

void native_past_end(struct native *n)
{
    if (n->past_job)
        past_lane_cancel(service_past_lane(n->service), n->past_job);
    buffer_free(&n->past_queries);
}
