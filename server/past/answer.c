/* Answers to queries. Each is a bounded piece of work, so that none keeps the stream waiting. */
#include <coord/wire.h>

#include "server/past/sight.h"
#include "server/tree/keys/grants.h"
#include "server/tree/tree.h"

#include <unistd.h>

enum { NAMES_A_PAGE = 256, LISTED_DATA_BYTES_MAX = 2048 };

/* A time in which one directory was at the query's path, and the caller could list it. */
struct tenancy {
    uint64_t directory, since, through;
};

struct reply {
    struct coord_answer answer;
    struct buffer data, text, children;
    bool reads_children;
};

/* What the key may do now at the query's path, or at a name in it. */
static enum key_level level_of(const struct inquiry *q, struct bytes name)
{
    struct buffer path = {0};

    buffer_u8(&path, '/');
    buffer_put(&path, q->query->path.at, q->query->path.len);
    buffer_put(&path, "/", path.len > 1 && name.len > 0);
    buffer_put(&path, name.at, name.len);
    enum key_level level = key_grants_level(q->grants, buffer_bytes(&path));
    buffer_free(&path);
    return level;
}

/* If a path only leads to a key's grants, the key sees just a directory with an owner and a
 * mode. */
static void mask_way(struct sight *sight)
{
    const struct past_version *v = &sight->version;

    if (sight->error == 0 && v->kind != COORD_DIRECTORY)
        sight->error = -ENOENT;
    sight->version = (struct past_version){
        .id = v->id, .kind = COORD_DIRECTORY, .uid = v->uid, .gid = v->gid, .mode = v->mode};
}

static int find_moment(struct inquiry *q, uint64_t *zxid)
{
    struct past_store *s = q->store;
    struct coord_moment moment = q->query->moment;
    uint64_t present = tree_zxid(inquiry_lock(q));

    inquiry_unlock(q);
    if (s->totals.limits.bytes == 0)
        return -COORD_ENOHISTORY;
    *zxid = moment.value;
    if (moment.kind == COORD_AT_TIME) {
        if ((int64_t)moment.value < s->totals.oldest_ns)
            return -COORD_EFORGOTTEN;
        feed_write(s);
        *zxid = clock_zxid_at(s, (int64_t)moment.value);
        *zxid = MIN(*zxid, present); /* The store may be ahead of the tree. */
    }
    return *zxid < s->totals.oldest_zxid ? -COORD_EFORGOTTEN : 0;
}

static bool read_present_value(struct inquiry *q, const struct past_version *v, struct buffer *data)
{
    struct node_record node;
    bool found = tree_node(inquiry_lock(q), v->id, &node) && node.owner == 0 &&
                 node.rewrite_zxid == v->rewrite_zxid && node.data.len >= v->size;

    if (found)
        buffer_put(data, node.data.at, v->size);
    inquiry_unlock(q);
    return found;
}

static int read_data(struct inquiry *q, const struct sight *sight, struct buffer *data)
{
    const struct past_version *v = &sight->version;

    if (!sight_permits(q, sight, v->kind == COORD_DIRECTORY ? R_OK | X_OK : R_OK))
        return -EACCES;
    if (v->flags & PAST_PURGED)
        return -COORD_EFORGOTTEN;
    if (v->flags & PAST_INLINE)
        buffer_put(data, v->data.at, v->size);
    if (data->len == v->size || read_present_value(q, v, data))
        return 0;
    if (q->store->values.len > 0)
        feed_write(q->store);
    return values_read(q->store, v, data) ? 0 : -COORD_EFORGOTTEN;
}

static void add_name(GPtrArray *names, struct bytes name)
{
    g_ptr_array_add(names, g_strndup((const char *)name.at, name.len));
}

/* Adds a page of the present names past the cursor, and then one of the stored names. */
static void gather_names(struct inquiry *q, const struct tenancy *tenancy, GPtrArray *names)
{
    struct past_store *s = q->store;
    struct node_record child = {.name = q->query->cursor};
    const struct tree *tree = inquiry_lock(q);

    for (int i = 0;
         i < NAMES_A_PAGE && tree_next_child(tree, tenancy->directory, child.name, &child); i++)
        add_name(names, child.name);
    inquiry_unlock(q);
    if (g_hash_table_size(s->open_runs) > 0)
        feed_write(s);

    struct past_place after = {tenancy->directory, q->query->cursor};
    for (int i = 0; i < NAMES_A_PAGE; i++) {
        sqlite3_stmt *next = past_sql_at(s, SQL_NEXT_NAME, after, 0);

        if (!database_next(&s->db, next))
            break;
        add_name(names, database_bytes(next, 0));
        sqlite3_reset(next);
        after.name = bytes_of_text(names->pdata[names->len - 1]);
    }
}

/* Lists only the names that lead to grants. Paging through all names would reveal hidden ones in
 * the cursor. */
static void gather_granted_names(const struct inquiry *q, GPtrArray *names)
{
    g_autofree char *path =
        g_strdup_printf("/%.*s", (int)q->query->path.len, (const char *)q->query->path.at ?: "");

    for (struct bytes name = q->query->cursor;
         (name = key_grants_next_name(q->grants, bytes_of_text(path), name)).len > 0;)
        add_name(names, name);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* A child that is left unread is asked for by itself, and that answer says what is in the way. */
static void read_child(struct inquiry *q, const struct sight *sight, struct buffer *data,
                       struct coord_entry *child)
{
    data->len = 0;
    if (sight->version.kind == COORD_FILE && sight->version.size <= LISTED_DATA_BYTES_MAX &&
        read_data(q, sight, data) == 0)
        *child = (struct coord_entry){sight_stat(sight), child->name, buffer_bytes(data), true};
}

static void put_child(struct inquiry *q, const GArray *tenancies, struct bytes name,
                      struct reply *r)
{
    struct coord_entry child = {.name = name};
    enum key_level level = level_of(q, name);

    for (unsigned i = 0; level != KEY_HIDDEN && i < tenancies->len; i++) {
        const struct tenancy *t = &g_array_index(tenancies, struct tenancy, i);
        struct sight sight = {.place = {t->directory, name}};

        if (!sight_first_after(q, sight.place, t->since, &sight.version) ||
            sight.version.since > t->through ||
            (level == KEY_WAY && sight.version.kind != COORD_DIRECTORY))
            continue;
        if (q->query->kind != COORD_PAST_NAMES && !(sight.version.flags & PAST_FORGOTTEN))
            child.stat = (struct coord_stat){.id = sight.version.id,
                                             .mzxid = level == KEY_WAY ? 0 : sight.version.mzxid,
                                             .kind = (uint8_t)sight.version.kind};
        if (r->reads_children && child.stat.id != 0)
            read_child(q, &sight, &r->data, &child);
        wire_answer_put_child(&r->children, &child, WIRE_VERSION);
        return;
    }
}

static void put_children(struct inquiry *q, const GArray *tenancies, struct reply *r)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    unsigned count = 0;

    if (level_of(q, (struct bytes){0}) == KEY_WAY) {
        gather_granted_names(q, names);
    } else {
        for (unsigned i = 0; i < tenancies->len; i++)
            gather_names(q, &g_array_index(tenancies, struct tenancy, i), names);
    }
    g_ptr_array_sort(names, compare_names);
    for (unsigned i = 0; i < names->len && count < NAMES_A_PAGE; i++) {
        struct bytes name = bytes_of_text(names->pdata[i]);

        if (i > 0 && strcmp(names->pdata[i], names->pdata[i - 1]) == 0)
            continue;
        if (strcmp(names->pdata[i], PAST_LOST_NAMES) != 0)
            put_child(q, tenancies, name, r);
        if (++count == NAMES_A_PAGE)
            buffer_put(&r->text, name.at, name.len);
    }
}

static int check_listing(const struct inquiry *q, const struct sight *sight)
{
    if (sight->error != 0)
        return sight->error;
    if (sight->version.kind != COORD_DIRECTORY)
        return -ENOTDIR;
    return sight_permits(q, sight, R_OK) ? 0 : -EACCES;
}

static int list(struct inquiry *q, const struct sight *sight, struct reply *r)
{
    uint64_t zxid = r->answer.zxid;
    struct tenancy tenancy = {sight->version.id, zxid, zxid};
    g_autoptr(GArray) tenancies = g_array_new(false, false, sizeof tenancy);
    int error = check_listing(q, sight);

    if (error != 0)
        return error;
    g_array_append_val(tenancies, tenancy);
    r->reads_children = q->query->kind == COORD_PAST_READ_CHILDREN && sight_permits(q, sight, X_OK);
    put_children(q, tenancies, r);
    return sight_has_lost_names(q, tenancy.directory, zxid) ? -COORD_EFORGOTTEN : 0;
}

static void list_all_names(struct inquiry *q, struct reply *r)
{
    g_autoptr(GArray) tenancies = g_array_new(false, false, sizeof(struct tenancy));
    struct tenancy *later = NULL;

    for (uint64_t zxid = r->answer.zxid; zxid >= q->store->totals.oldest_zxid;) {
        struct sight sight = sight_of_path(q, zxid);
        struct tenancy t = {sight.version.id, MAX(sight.since, q->store->totals.oldest_zxid), zxid};

        if (check_listing(q, &sight) != 0) {
            later = NULL;
        } else if (later && later->directory == t.directory) {
            later->since = t.since;
        } else {
            g_array_append_val(tenancies, t);
            later = &g_array_index(tenancies, struct tenancy, tenancies->len - 1);
        }
        if (sight.since == 0 || sight.error == -COORD_EFORGOTTEN)
            break;
        zxid = sight.since - 1;
    }
    put_children(q, tenancies, r);
}

static int inquire(struct inquiry *q, struct reply *r)
{
    const struct coord_past_query *query = q->query;
    enum key_level level = level_of(q, (struct bytes){0});
    int error = level == KEY_HIDDEN ? -ENOENT : find_moment(q, &r->answer.zxid);

    if (error != 0)
        return error;
    if (query->kind == COORD_PAST_MOMENT)
        return 0;
    if (query->kind == COORD_PAST_LOG) {
        r->answer.zxid = level == KEY_WAY ? 0 : log_put_page(q, r->answer.zxid, &r->text, &error);
        return error;
    }
    if (query->kind == COORD_PAST_NAMES) {
        list_all_names(q, r);
        return 0;
    }

    struct sight sight = sight_of_path(q, r->answer.zxid);
    if (level == KEY_WAY)
        mask_way(&sight);
    r->answer.node = (struct coord_entry){.stat = sight_stat(&sight), .name = sight.place.name};
    error = sight.error;
    if (query->kind == COORD_PAST_STAT) {
        buffer_put(&r->text, query->path.at, query->path.len);
    } else if (query->kind == COORD_PAST_LIST || query->kind == COORD_PAST_READ_CHILDREN) {
        error = list(q, &sight, r);
    } else if (error == 0) {
        error = read_data(q, &sight, &r->data);
        r->answer.node.data = buffer_bytes(&r->data);
        r->answer.node.has_data = true;
    }
    /* Looking at the present may have brought a trim with it. */
    return r->answer.zxid < q->store->totals.oldest_zxid ? -COORD_EFORGOTTEN : error;
}

int past_store_answer(struct past_store *s, const struct past_present *present,
                      const struct coord_past_query *query, struct bytes grants,
                      struct buffer *answer)
{
    struct inquiry q = {.store = s, .present = present, .query = query, .grants = grants};
    struct reply r = {0};
    int refusal = inquire(&q, &r);
    int error = database_finish(&s->db);

    r.answer.text = buffer_bytes(&r.text);
    if (error != 0 || refusal != 0)
        r.answer = (struct coord_answer){.error = error != 0 ? -EIO : refusal};
    wire_answer_put_head(answer, &r.answer, WIRE_VERSION);
    if (r.answer.error == 0)
        buffer_put(answer, r.children.at, r.children.len);
    wire_answer_put_end(answer, &r.answer, false, WIRE_VERSION);
    buffer_free(&r.data);
    buffer_free(&r.text);
    buffer_free(&r.children);
    buffer_free(&q.stream);
    runs_free(&q.run);
    return error;
}
