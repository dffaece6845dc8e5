/* control.h: how `coord` talks to a mount. Every directory has an unlisted @status, which opens
 * for anybody who may search that directory, also while the mount is cut off.
 *
 * poll(2) on it reports POLLPRI when `state`, `session` or `serving` has changed since that
 * descriptor was opened or last read from offset 0. Its ioctls run a transaction: SEND the output
 * of coord_txn_encode() in chunks, COMMIT, then RECEIVE the input of coord_result_decode(). For
 * anything but checks it must be open with O_RDWR, which a read-only mount refuses. */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <sys/ioctl.h>

enum { CONTROL_CHUNK_BYTES = 8192, CONTROL_MAGIC = 0xc0 };

/* A signal with a handler interrupts no call on a mount but a wait for a lock and CONTROL_COMMIT.
 * This one, which no ordinary program uses, ends any wait with EINTR. */
#define CONTROL_SIGNAL (SIGRTMAX - 7)

/* Set in the st_ino of an @at and of all below it, and in that of no stored node. */
#define CONTROL_PAST_NUMBER_BIT (UINT64_C(1) << 62)

struct control_chunk {
    uint32_t len; /* RECEIVE gives less than a full chunk at the end. */
    uint8_t bytes[CONTROL_CHUNK_BYTES];
};

/* E2BIG past COORD_TXN_BYTES_MAX. */
#define CONTROL_SEND _IOW(CONTROL_MAGIC, 1, struct control_chunk)

/* Takes CHECK to RENAME, SET_QUOTA, REMOVE_TREE and PURGE, also in stages, which last while the
 * file is open. The mount makes every path relative to the directory of this @status, and supplies
 * the caller and a new node's owner, unless the flags name one; the mode is taken as it is.
 * An ephemeral is a claim of the mount's session. The call succeeds if there is a result, good or
 * bad, and the mount shows it by then. It fails with EHOSTDOWN (not applied), ETIMEDOUT or EINTR
 * (outcome unknown), or EINVAL. Either way the descriptor is ready for the next transaction. */
#define CONTROL_COMMIT _IO(CONTROL_MAGIC, 2)

#define CONTROL_RECEIVE _IOR(CONTROL_MAGIC, 3, struct control_chunk)

/* On any regular file: a number that the mount gives to no other open file. */
#define CONTROL_OPEN_FILE _IOR(CONTROL_MAGIC, 5, uint64_t)

/* These two take a request by SEND, and leave the input of wire_answer_decode() for RECEIVE. */

/* The request is from coord_past_query_encode(). The mount supplies `at` and the caller, and
 * catches up first for a COORD_PAST_MOMENT. */
#define CONTROL_ASK_PAST _IO(CONTROL_MAGIC, 8)

/* The directory and its published children, as of the answer's zxid. The request is
 * empty for all children, which takes the right to read the directory, or else the name of one.
 * With all children, the small files that the caller may read come with their data. */
#define CONTROL_LIST _IO(CONTROL_MAGIC, 9)
