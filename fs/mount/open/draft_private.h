/* draft_private.h: what draft.c and publish.c share. */
#pragma once

#include "fs/mount/open/draft.h"

enum { DRAFT_USERS_MAX = 32 };

void draft_set_state(struct draft *draft, enum draft_state state);

/* Has the inode show the draft's bytes, if the inode is the draft's own. */
void draft_show(struct draft *draft);

/* Sends a DUE draft, or arranges to be called again. */
void draft_send(struct draft *draft);
