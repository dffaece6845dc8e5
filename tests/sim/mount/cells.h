/* cells.h: the bytes of a simulated file. Each cell is written once in a whole run, and names the
 * work that wrote it. A cell of 0 is a hole. */
#pragma once

#include "tests/sim/sim.h"

enum { CELL_BYTES = sizeof(uint32_t), CELLS_MAX = 96, NAME_BYTES = 16 };

struct cells {
    size_t count;
    uint32_t at[CELLS_MAX];
};

/* Writes as pwrite(2) does. The offset counts cells. */
static inline void cells_put(struct cells *cells, size_t offset, struct bytes bytes)
{
    size_t end = offset + bytes.len / CELL_BYTES;

    INVARIANT(end <= CELLS_MAX && bytes.len % CELL_BYTES == 0);
    while (cells->count < end)
        cells->at[cells->count++] = 0;
    if (bytes.len > 0)
        memcpy(cells->at + offset, bytes.at, bytes.len);
}

static inline struct bytes cells_bytes(const struct cells *cells)
{
    return bytes_of(cells->at, cells->count * CELL_BYTES);
}

static inline bool cells_equal(const struct cells *a, const struct cells *b)
{
    return bytes_equal(cells_bytes(a), cells_bytes(b));
}
