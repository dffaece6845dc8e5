#include "tests/sim/mount/annals.h"

#define FOR_EVER UINT64_MAX

struct naming {
    uint64_t node, from, until;
    struct spot spot;
    char target[NAME_BYTES]; /* A symlink's: a name in the same directory. */
};

struct content {
    uint64_t node, until;
    struct cells cells;
};

void annals_init(struct annals *a)
{
    a->names = g_array_new(false, false, sizeof(struct naming));
    a->contents = g_array_new(false, false, sizeof(struct content));
}

void annals_destroy(struct annals *a)
{
    g_array_unref(a->names);
    g_array_unref(a->contents);
}

static struct naming *naming_at(const struct annals *a, unsigned index)
{
    return &g_array_index(a->names, struct naming, index);
}

static struct content *last_content(const struct annals *a, uint64_t node)
{
    for (unsigned i = a->contents->len; i-- > 0;)
        if (g_array_index(a->contents, struct content, i).node == node)
            return &g_array_index(a->contents, struct content, i);
    return NULL;
}

static void add_name(struct annals *a, const struct node_record *node, uint64_t zxid)
{
    struct naming naming = {node->id, zxid, FOR_EVER, .spot.dir = node->parent};

    memcpy(naming.spot.name, node->name.at, node->name.len);
    if (node->kind == COORD_SYMLINK)
        memcpy(naming.target, node->data.at, node->data.len);
    g_array_append_val(a->names, naming);
}

static void add_content(struct annals *a, const struct node_record *node, uint64_t zxid)
{
    struct content *last = last_content(a, node->id), next = {.node = node->id, .until = FOR_EVER};

    if (last)
        last->until = zxid;
    cells_put(&next.cells, 0, node->data);
    g_array_append_val(a->contents, next);
}

void annals_add(struct annals *a, const struct tree_change *change)
{
    uint8_t kind = change->event.kind;
    uint64_t zxid = change->event.zxid;

    for (unsigned i = 0; (kind == COORD_MOVED || kind == COORD_REMOVED) && i < a->names->len; i++) {
        struct naming *old = naming_at(a, i);

        if (old->node == change->node->id || old->node == change->replaced)
            old->until = MIN(old->until, zxid);
    }
    if (kind == COORD_CREATED || kind == COORD_MOVED)
        add_name(a, change->node, zxid);
    if (change->node->kind == COORD_FILE && kind <= COORD_APPENDED)
        add_content(a, change->node, zxid);
}

bool spots_equal(const struct spot *a, const struct spot *b)
{
    return a->dir == b->dir && strcmp(a->name, b->name) == 0;
}

static bool led_from(const struct annals *a, uint64_t since, uint64_t dir, struct path path,
                     bool follows, const struct spot *spot)
{
    const char *name = path.dir ? path.dir : path.name;

    if (!path.dir && dir == spot->dir && strcmp(name, spot->name) == 0)
        return true;
    for (unsigned i = 0; (path.dir || follows) && i < a->names->len; i++) {
        const struct naming *n = naming_at(a, i);
        struct path rest = {NULL, path.name};

        if (n->until <= since || n->spot.dir != dir || strcmp(n->spot.name, name) != 0)
            continue;
        if (*n->target)
            *(path.dir ? &rest.dir : &rest.name) = n->target;
        if (led_from(a, since, *n->target ? dir : n->node, rest, follows, spot))
            return true;
    }
    return false;
}

bool annals_led_to(const struct annals *a, uint64_t since, struct path path, bool follows,
                   const struct spot *spot)
{
    return led_from(a, since, COORD_ROOT_ID, path, follows, spot);
}

/* Looks for a naming that began at `from` or later, and ended from `since` to `until`. */
static bool find(const struct annals *a, const struct spot *spot, uint64_t node, uint64_t from,
                 uint64_t since, uint64_t until)
{
    for (unsigned i = a->names->len; i-- > 0;) {
        const struct naming *n = naming_at(a, i);

        if (n->from >= from && n->until > since && n->until <= until &&
            (node == 0 || n->node == node) && (!spot || spots_equal(&n->spot, spot)))
            return true;
    }
    return false;
}

bool annals_had(const struct annals *a, uint64_t since, const struct spot *spot, uint64_t node)
{
    return find(a, spot, node, 0, since, FOR_EVER);
}

bool annals_gave(const struct annals *a, uint64_t since, const struct spot *spot, uint64_t node)
{
    return find(a, spot, node, since + 1, since, FOR_EVER);
}

bool annals_took(const struct annals *a, uint64_t since, const struct spot *spot, uint64_t node)
{
    return find(a, spot, node, 0, since, FOR_EVER - 1);
}

uint64_t annals_birth(const struct annals *a, uint64_t node)
{
    for (unsigned i = 0; i < a->names->len; i++)
        if (naming_at(a, i)->node == node)
            return naming_at(a, i)->from;
    return FOR_EVER;
}

bool annals_held(const struct annals *a, uint64_t since, uint64_t node, const struct cells *cells)
{
    for (unsigned i = a->contents->len; i-- > 0;) {
        const struct content *content = &g_array_index(a->contents, struct content, i);

        if (content->node == node && content->until > since && cells_equal(&content->cells, cells))
            return true;
    }
    return false;
}

bool annals_had_size(const struct annals *a, uint64_t since, uint64_t node, size_t size)
{
    for (unsigned i = a->contents->len; i-- > 0;) {
        const struct content *content = &g_array_index(a->contents, struct content, i);

        if (content->node == node && content->until > since && content->cells.count == size)
            return true;
    }
    return false;
}

const struct cells *annals_content(const struct annals *a, uint64_t node)
{
    static const struct cells EMPTY;
    const struct content *last = last_content(a, node);

    return last ? &last->cells : &EMPTY;
}
