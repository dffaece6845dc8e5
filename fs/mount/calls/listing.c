/* listing.c: readdir, in the order of names. It copies a page of entries at a time and goes on
 * after the page's last name: so a directory that fits a page is seen at one moment, the start of
 * a huge one is cheap, and changes meanwhile make it skip or repeat nothing. */
#include "fs/mount/calls/steps.h"
#include "fs/mount/inodes/past.h"

enum { PAGE_ENTRIES = 1024, ENTRY_BYTES_MAX = sizeof(struct listed) + COORD_NAME_BYTES_MAX + 1 };

static void add(struct listing_page *page, const char *name, uint64_t number, mode_t type)
{
    struct listed entry = {g_string_chunk_insert(page->names, name), number, type};

    g_array_append_val(page->entries, entry);
}

static GTreeNode *first_after(GTree *names, const char *name)
{
    return names ? g_tree_upper_bound(names, name) : NULL;
}

static const char *earlier(const char *name, GTreeNode *candidate)
{
    return candidate && (!name || strcmp(g_tree_node_key(candidate), name) < 0)
               ? g_tree_node_key(candidate)
               : name;
}

static bool is_named(GTreeNode *candidate, const char *name)
{
    return candidate && strcmp(g_tree_node_key(candidate), name) == 0;
}

/* Merges the children, this host's unpublished files and @data. */
static void add_names_after(struct listing_page *page, const struct file *dir, const char *after)
{
    GTreeNode *child = first_after(dir->node->children, after),
              *unborn = first_after(dir->unborn, after);
    const char *data =
        dir->node->stat.size > 0 && strcmp(after, COORD_NAME_DATA) < 0 ? COORD_NAME_DATA : NULL;

    for (const char *name; (name = earlier(earlier(data, child), unborn));) {
        const struct node *node = NULL;

        if (page->entries->len == PAGE_ENTRIES) {
            page->last = false;
            return;
        }
        if (is_named(unborn, name)) {
            node = ((const struct file *)g_tree_node_value(unborn))->node;
            unborn = g_tree_node_next(unborn);
        }
        if (is_named(child, name)) {
            node = g_tree_node_value(child);
            child = g_tree_node_next(child);
        }
        if (node)
            add(page, name, node->stat.id, kind_type(node->stat.kind));
        else
            add(page, g_steal_pointer(&data), file_number(dir->node, ROLE_DATA, 0), S_IFREG);
    }
}

static void begin_page(struct listing_page *page, bool from_start)
{
    page->first = from_start ? 0 : page->first + page->entries->len;
    page->last = true;
    page->cursor = NULL;
    g_array_set_size(page->entries, 0);
    g_string_chunk_clear(page->names);
}

static void turn_page(struct listing_page *page, const struct file *dir, bool from_start)
{
    const struct node *node = dir->node;
    GArray *entries = page->entries;
    g_autofree char *after =
        g_strdup(from_start ? "" : g_array_index(entries, struct listed, entries->len - 1).name);

    begin_page(page, from_start);
    if (from_start) {
        add(page, ".", file_number(node, dir->role, dir->boxes), S_IFDIR);
        add(page, "..",
            dir->role == ROLE_NODE && node->parent ? node->parent->stat.id : node->stat.id,
            S_IFDIR);
    }
    if (dir->role == ROLE_NODE)
        add_names_after(page, dir, after);
}

static struct listing_page *page_of(struct handle *handle)
{
    if (!handle->page) {
        handle->page = g_new0(struct listing_page, 1);
        handle->page->entries = g_array_new(FALSE, FALSE, sizeof(struct listed));
        handle->page->names = g_string_chunk_new(PAGE_ENTRIES);
    }
    return handle->page;
}

void listing_close(struct handle *handle)
{
    if (!handle->page)
        return;
    g_array_unref(handle->page->entries);
    g_string_chunk_free(handle->page->names);
    g_clear_pointer(&handle->page, g_free);
}

static void reply_page(struct request *r, const struct listing_page *page)
{
    size_t offset = r->call.offset;

    handle_charge(r->handle, page->entries->len * ENTRY_BYTES_MAX);

    size_t skipped = MIN(offset - page->first, page->entries->len);
    request_send(r,
                 &(struct reply){REPLY_LISTING,
                                 .listing = {&g_array_index(page->entries, struct listed, skipped),
                                             page->entries->len - skipped, offset, r->call.size}});
}

void call_readdir(struct request *r)
{
    struct listing_page *page = page_of(r->handle);
    size_t offset = r->call.offset;

    if (!request_may_read(r) ||
        !request_await(r, mirror_list(&r->mount->cluster.mirror, r->file->node)))
        return;
    if (offset == 0 || offset < page->first || (page->entries->len == 0 && !page->last))
        turn_page(page, r->file, true);
    while (offset >= page->first + page->entries->len && !page->last)
        turn_page(page, r->file, false);
    reply_page(r, page);
}

static void add_past(struct listing_page *page, const struct past *dir, const char *name,
                     const struct coord_stat *stat, mode_t type)
{
    add(page, name, past_number(dir->zxid, dir->path, strcmp(name, ".") == 0 ? "" : name, stat),
        type);
}

/* The first page has only the names that no server lists. */
static void begin_past(struct listing_page *page, const struct past *dir)
{
    const struct coord_stat *own = &dir->node.stat;

    begin_page(page, true);
    add_past(page, dir, ".", own, S_IFDIR);
    add_past(page, dir, "..", own, S_IFDIR);
    if (dir->kind == PAST_GATE)
        add_past(page, dir, COORD_NAME_NOW,
                 &(struct coord_stat){.id = own->id, .kind = COORD_SYMLINK}, S_IFLNK);
    if (dir->node.stat.size > 0)
        add_past(page, dir, COORD_NAME_DATA, own, S_IFREG);
    page->last = dir->kind == PAST_GATE;
    page->cursor = "";
}

static void on_past_page(struct request *r, const struct coord_answer *answer)
{
    struct listing_page *page = page_of(r->handle);
    g_autofree char *cursor = text_of(answer->text);

    begin_page(page, false);
    for (const struct coord_entry *e = answer->children; e < answer->children + answer->child_count;
         e++) {
        g_autofree char *name = text_of(e->name);

        add_past(page, r->file->past, name, &e->stat,
                 e->stat.id != 0 ? kind_type(e->stat.kind) : 0);
    }
    page->last = *cursor == '\0';
    page->cursor = g_string_chunk_insert(page->names, cursor);
    call_readdir_past(r);
}

void call_readdir_past(struct request *r)
{
    struct listing_page *page = page_of(r->handle);

    if (!request_may_read(r))
        return;
    if (!page->cursor || r->call.offset < page->first)
        begin_past(page, r->file->past);
    if (r->call.offset >= page->first + page->entries->len && !page->last)
        past_ask(r, COORD_PAST_LIST, "", page->cursor, on_past_page);
    else
        reply_page(r, page);
}
