/* sizes.c: works out when the kernel is sure to have the size that it was last told (P2).
 * A caller acts on our reply when it next gets a processor, so replies take effect in any order.
 *   - The kernel ignores a lookup's or a stat's attributes if it has dropped or changed them since
 *     it asked. So one drop voids all such replies, and the next permission check asks again.
 *   - After a write, a truncation, a creation or a setattr it sets the size regardless. Such an
 *     *override* may lie ahead until that thread calls again or ends.
 *   - A write voids replies as a drop does, but the kernel then does not ask again. */
#include "fs/mount/files/birth.h"
#include "fs/mount/paging/private.h"

#include <signal.h>

size_t present_size(const struct inode *inode)
{
    if (inode->birth)
        return birth_size(inode);
    return inode->role == ROLE_STATUS || inode->role == ROLE_BOX ? 0 : inode->node->stat.size;
}

void tell_size(struct inode *inode, size_t size)
{
    struct paging *p = &inode->paging;

    p->doubtful |= size != p->size && p->number != 0;
    p->size = size;
}

void catch_up(struct inode *inode)
{
    if (!held_until(inode))
        tell_size(inode, present_size(inode));
}

static void note_voiding(struct paging *p)
{
    p->voidings++;
    p->voided_ms = clock_now_ms();
}

/* Takes no lock in the kernel, unlike dropping a name or pages. */
void drop_attributes(struct inode *inode)
{
    struct paging *p = &inode->paging;

    fuse_lowlevel_notify_inval_inode(inode->mount->fuse, inode_id(inode), -1, 0);
    p->cached = p->doubtful = false;
    note_voiding(p);
}

void settle_size(struct inode *inode)
{
    catch_up(inode);
    if (inode->paging.doubtful)
        drop_attributes(inode);
}

void paging_changed(struct inode *inode)
{
    if (inode->paging.cached) {
        catch_up(inode);
        drop_attributes(inode);
    }
}

static bool would_resize(const struct thread *thread)
{
    size_t size = thread->override.size, told = thread->override.inode->paging.size;

    if (thread->override.how == OVERRIDE_TRUNCATION)
        return true;
    return thread->override.how == OVERRIDE_EXACTLY ? size != told : size > told;
}

static bool falls_short(const struct thread *thread)
{
    return thread->override.how == OVERRIDE_AT_LEAST &&
           thread->override.size < thread->override.inode->paging.size;
}

void end_override(struct thread *thread)
{
    struct inode *inode = thread->override.inode;

    if (!inode)
        return;
    inode->paging.doubtful |= would_resize(thread);
    if (falls_short(thread))
        note_voiding(&inode->paging);
    inode->mount->recheck |=
        inode->paging.retries > 0 || thread->override.has_old_access || is_checking_access(inode);
    if (thread->override.has_new_access)
        inode->paging.access.taken_ms = 0;
    g_queue_unlink(&inode->paging.overriders, &thread->override.link);
    inode_assign(&thread->override.inode, NULL);
}

void paging_override(const struct request *r, struct inode *inode, enum override how, size_t size)
{
    struct thread *thread = thread_of(r);

    end_override(thread);
    tell_size(inode, how == OVERRIDE_AT_LEAST ? MAX(size, inode->paging.size) : size);
    thread->override.inode = inode_hold(inode);
    thread->override.how = how;
    thread->override.size = size;
    thread->override.has_old_access = thread->override.has_new_access = false;
    thread->override.until_ms = clock_now_ms() + LATE_MS_MAX;
    g_queue_push_tail_link(&inode->paging.overriders, &thread->override.link);
}

void end_past_overrides(struct inode *inode)
{
    for (GList *link = inode->paging.overriders.head, *next; link; link = next) {
        struct thread *thread = link->data;

        next = link->next;
        if (clock_now_ms() >= thread->override.until_ms || kill(thread->id, 0) != 0)
            end_override(thread);
    }
}

bool is_contested(struct inode *inode)
{
    end_past_overrides(inode);
    for (const GList *link = inode->paging.overriders.head; link; link = link->next)
        if (would_resize(link->data))
            return true;
    return false;
}

bool is_write_in_doubt(const struct inode *inode)
{
    for (const GList *link = inode->paging.overriders.head; link; link = link->next)
        if (falls_short(link->data))
            return true;
    return false;
}
