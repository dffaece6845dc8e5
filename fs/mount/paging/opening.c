/* opening.c: sends an open() round again. On ESTALE the kernel repeats it from the first lookup,
 * but only once. So for P2, a hold keeps the size as it is until the second time. */
#include "fs/mount/paging/private.h"

enum { CONTEST_CHECK_MS = 2 }; /* Nothing tells us that a thread has ended. */

void end_retry(struct thread *thread)
{
    struct inode *inode = thread->retry.inode;

    thread->retry.sent = false;
    if (!inode)
        return;
    paging_unhold(inode, &thread->retry.hold);
    inode->paging.retries--;
    inode->mount->recheck = true;
    inode_assign(&thread->retry.inode, NULL);
}

bool paging_is_retrying(const struct request *r)
{
    return thread_of(r)->retry.sent;
}

void paging_end_open(const struct request *r)
{
    struct thread *thread = thread_of(r);

    thread->lookup.found = NULL;
    end_retry(thread);
}

void paging_retry_open(struct request *r, int error)
{
    if (paging_is_retrying(r)) {
        paging_end_open(r);
    } else {
        thread_of(r)->retry.sent = true;
        error = -ESTALE;
    }
    request_reply(r, error);
}

/* A retry asks twice, so it can bear one voiding but not two. That one is left for a write: with
 * nothing cached, no change needs a drop. */
static void hold_for_retry(struct thread *thread, struct inode *inode)
{
    end_retry(thread);
    thread->retry.inode = inode_hold(inode);
    inode->paging.retries++;
    paging_hold(inode, &thread->retry.hold);
    if (inode->paging.cached)
        drop_attributes(inode);
}

/* A file that is bind-mounted, or reached through /proc, is opened without a lookup. */
static bool has_taken_size(const struct thread *thread, const struct inode *inode)
{
    const struct paging *p = &inode->paging;

    if (is_write_in_doubt(inode))
        return false;
    return thread->lookup.found == inode ? thread->lookup.voidings == p->voidings
                                         : clock_now_ms() >= p->voided_ms + PAGING_HOLD_MS;
}

bool paging_open(struct request *r, struct value **value)
{
    struct inode *inode = r->inode;
    struct thread *thread = thread_of(r);
    bool holds = held_until(inode) && thread->retry.inode == inode && thread->retry.hold.link.data;

    if (!holds && must_queue(inode)) {
        request_wait_until(r, held_until(inode));
        return false;
    }
    catch_up(inode);
    bool contested = is_contested(inode);
    settle_size(inode);
    if (thread->retry.sent || thread->id == 0 ||
        (!holds && !contested && has_taken_size(thread, inode))) {
        /* A held version was the present one at some time during this call. */
        *value = holds ? inode->paging.value : inode->node->value;
        return true;
    }
    if (!holds)
        hold_for_retry(thread, inode);
    if (contested)
        request_wait_until(r, clock_now_ms() + CONTEST_CHECK_MS);
    else
        paging_retry_open(r, 0);
    return false;
}
