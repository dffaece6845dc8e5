/* past_stream.c: encodes and decodes the stream from the tree to the history. */
#include "server/tree/records/past_stream.h"

#include "lib/base.h"

_Static_assert(offsetof(struct past_version, node_flags) ==
                   (PAST_VERSION_NUMBERS - 1) * sizeof(uint64_t),
               "`numbers` covers all of the named fields");

/* A directory's own times follow its children, whose changes make no version of it. */
void past_version_of(const struct node_record *node, struct past_version *v)
{
    bool is_directory = node->kind == COORD_DIRECTORY;

    v->until = UINT64_MAX;
    v->since = past_since(node);
    v->mzxid = node->mzxid;
    v->rewrite_zxid = node->rewrite_zxid;
    v->mtime_ns = (uint64_t)(is_directory ? node->written_ns : node->mtime_ns);
    v->ctime_ns = (uint64_t)(is_directory ? node->written_ns : node->ctime_ns);
    v->version = node->version;
    v->size = node->data.len;
    v->id = node->id;
    v->czxid = node->czxid;
    v->birth_ns = (uint64_t)node->birth_ns;
    v->atime_ns = (uint64_t)node->atime_ns;
    v->uid = node->uid;
    v->gid = node->gid;
    v->mode = node->mode;
    v->kind = node->kind;
    v->life = node->life;
    v->ttl_ms = node->ttl_ms;
    v->node_flags = node->flags;
    v->until_ns = v->flags = 0;
    v->author = v->data = (struct bytes){0};
}

void past_put_commit(struct buffer *stream, const struct past_commit *commit)
{
    buffer_u8(stream, PAST_COMMIT);
    buffer_put(stream, commit, offsetof(struct past_commit, author));
    buffer_sized(stream, commit->author);
}

void past_put_version(struct buffer *stream, struct past_place place, const struct past_version *v)
{
    buffer_u8(stream, PAST_VERSION);
    buffer_u64(stream, place.parent);
    buffer_sized(stream, place.name);
    buffer_put(stream, v->numbers, sizeof v->numbers);
    buffer_sized(stream, v->data);
}

void past_put_purge(struct buffer *stream, const struct past_purge *purge)
{
    buffer_u8(stream, PAST_PURGE);
    buffer_sized(stream, purge->path);
    buffer_sized(stream, purge->way);
    buffer_sized(stream, purge->below);
}

void past_take_item(struct reader *stream, struct past_item *item)
{
    item->kind = reader_u8(stream);
    if (item->kind == PAST_COMMIT) {
        reader_copy(stream, &item->commit, offsetof(struct past_commit, author));
        item->commit.author = reader_sized(stream);
    } else if (item->kind == PAST_VERSION) {
        item->place.parent = reader_u64(stream);
        item->place.name = reader_sized(stream);
        reader_copy(stream, item->version.numbers, sizeof item->version.numbers);
        item->version.data = reader_sized(stream);
    } else {
        item->purge.path = reader_sized(stream);
        item->purge.way = reader_sized(stream);
        item->purge.below = reader_sized(stream);
    }
    INVARIANT(!stream->failed);
}
