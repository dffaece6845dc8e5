/* pending.c: this server's entries that have not applied yet, oldest first.
 * They apply in that order (zab.h, Z3), so an applied entry is ours only if it equals the
 * oldest. It could also be the same request sent through another server, whose outcome is as good.
 * What is left when a spell begins never applied (Z4), and so is submitted again. */
#include "server/service/state.h"

enum { KEPT_BYTES_MAX = 4 << 20 };

size_t pending_bytes(const struct service *s)
{
    return s->pending.len - s->pending_start;
}

static struct bytes entry_at(const struct service *s, size_t at, struct pending *p)
{
    memcpy(p, s->pending.at + at, sizeof *p);
    return bytes_of(s->pending.at + at + sizeof *p, p->len);
}

void pending_add(struct service_client *c, enum pending_kind kind, uint64_t number,
                 const struct tree_entry *head, struct bytes tail)
{
    struct service *s = c->service;
    struct pending p = {.client = c, .number = number, .kind = (uint8_t)kind};
    size_t at = s->pending.len;

    buffer_put(&s->pending, &p, sizeof p);
    if (head)
        tree_entry_encode(&s->pending, head);
    buffer_put(&s->pending, tail.at, tail.len);
    p.len = (uint32_t)(s->pending.len - at - sizeof p);
    memcpy(s->pending.at + at, &p, sizeof p);

    c->pending++;
    c->pending_bytes += p.len;
    s->counters.pending++;
    if (s->serving)
        zab_submit(s->zab, entry_at(s, at, &p));
}

bool pending_take(struct service *s, struct bytes entry, struct pending *taken)
{
    if (pending_bytes(s) == 0 || !bytes_equal(entry_at(s, s->pending_start, taken), entry))
        return false;
    s->counters.pending--;
    s->pending_start += sizeof *taken + taken->len;
    if (s->pending_start >= 2 * pending_bytes(s)) {
        buffer_consume(&s->pending, s->pending_start);
        s->pending_start = 0;
    }
    if (s->pending.len == 0 && s->pending.capacity > KEPT_BYTES_MAX)
        buffer_free(&s->pending);
    return true;
}

void pending_restart(struct service *s)
{
    size_t kept = 0;
    struct pending p;

    for (size_t at = s->pending_start; at < s->pending.len; at += sizeof p + p.len) {
        struct bytes entry = entry_at(s, at, &p);

        if (!p.client->connection) {
            s->counters.pending--;
            client_release(p.client, p.len);
            continue;
        }
        if (s->serving)
            zab_submit(s->zab, entry);
        memmove(s->pending.at + kept, s->pending.at + at, sizeof p + p.len);
        kept += sizeof p + p.len;
    }
    s->pending_start = 0;
    s->pending.len = kept;
}
