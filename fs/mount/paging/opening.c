/* opening.c: sends an open() round again. On ESTALE the kernel repeats it from the first lookup,
 * but only once. So for P2, a hold keeps the size as it is until the second time. */
#include "fs/mount/paging/private.h"

/* Nothing tells us that a retry has failed, but one walk finds far fewer files than this. */
enum { RETRY_LOOKUPS_MAX = 16 };

static void release_retry_hold(struct thread *thread)
{
    struct inode *inode = thread->retry.inode;

    if (!inode)
        return;
    paging_unhold(inode, &thread->retry.hold);
    inode->paging.retries--;
    inode->mount->recheck = true;
    inode_assign(&thread->retry.inode, NULL);
}

void end_retry(struct thread *thread)
{
    thread->retry.sent = false;
    thread->retry.lookups = 0;
    release_retry_hold(thread);
}

void paging_end_open(const struct request *r)
{
    struct thread *thread = thread_of(r);

    thread->lookup.found = NULL;
    end_retry(thread);
}

void paging_retry_open(struct request *r, int error)
{
    if (thread_of(r)->retry.sent) {
        paging_end_open(r);
    } else {
        thread_of(r)->retry.sent = true;
        error = -ESTALE;
    }
    request_reply(r, error);
}

bool paging_await_value(struct request *r, struct inode *inode)
{
    int result = mirror_fetch(&r->mount->mirror, inode->node);

    if (result != -ENOENT)
        return request_await(r, result);
    paging_retry_open(r, -ENOENT); /* Another file may have the name by now. */
    return false;
}

/* A retry asks twice, so it can bear one voiding but not two. That one is left for a write: with
 * nothing cached, no change needs a drop. */
static void hold_for_retry(struct thread *thread, struct inode *inode)
{
    release_retry_hold(thread);
    thread->retry.inode = inode_hold(inode);
    inode->paging.retries++;
    paging_hold(inode, &thread->retry.hold);
    if (inode->paging.cached)
        drop_attributes(inode);
}

bool holds_for_retry(const struct request *r, struct inode *inode)
{
    const struct thread *thread = thread_of(r);

    return held_until(inode) && thread->retry.inode == inode && thread->retry.hold.link.data;
}

/* Any but the first may belong to a later system call, which must not get an older version. */
static void count_lookup(struct thread *thread)
{
    if (++thread->retry.lookups > RETRY_LOOKUPS_MAX)
        end_retry(thread);
    else if (thread->retry.lookups > 1)
        release_retry_hold(thread);
}

/* The second time the name may lead to another file, and there is no third. So that one is fetched
 * and held before the kernel hears of it. */
bool paging_lookup(struct request *r, struct inode *inode)
{
    struct thread *thread = thread_of(r);

    if (inode->birth || inode->node->stat.kind != COORD_FILE)
        return true;
    if (thread->retry.sent && !r->counted)
        count_lookup(thread);
    r->counted = true;
    if (!thread->retry.sent)
        return true;
    if (!holds_for_retry(r, inode)) {
        if (!request_await(r, mirror_fetch(&r->mount->mirror, inode->node)))
            return false;
        if (must_queue(inode)) {
            request_wait_until(r, held_until(inode));
            return false;
        }
        catch_up(inode);
        hold_for_retry(thread, inode);
    }
    if (!is_contested(inode))
        return true;
    request_wait_until(r, clock_now_ms() + CONTEST_CHECK_MS);
    return false;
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
    bool holds = holds_for_retry(r, inode);

    if (holds && thread->retry.sent) {
        *value = inode->paging.value; /* It was the present one at some time during this call. */
        return true;
    }
    if (!await_access_check(r) || !paging_await_value(r, inode))
        return false;
    if (!holds && must_queue(inode)) {
        request_wait_until(r, held_until(inode));
        return false;
    }
    catch_up(inode);
    bool contested = is_contested(inode);
    settle_size(inode);
    if (thread->retry.sent || thread->id == 0 ||
        (!holds && !contested && has_taken_size(thread, inode))) {
        *value = inode->node->value;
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
