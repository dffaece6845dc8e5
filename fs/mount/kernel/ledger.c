#include "fs/mount/kernel/ledger.h"
#include "fs/host/proc.h"
#include "fs/mount/inodes/notes.h"
#include "fs/mount/kernel/helper.h"

#include <err.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    LAYOUT_VERSION = 1, /* Changes with the head, the blocks, or what a caretaker hands over. */
    VERSION = LAYOUT_VERSION << 16 | NOTES_VERSION,
    UNIT_BYTES = 32,
    FIRST_BYTES = 1 << 16,
    HEAD_UNITS = howmany(sizeof(struct ledger_head), UNIT_BYTES),
};

/* A note's number is that of its block's first unit. */
struct block {
    uint16_t units;
    _Atomic uint16_t len; /* The note's length; 0 while the block is free, or being filled. */
    uint32_t next_free;
    uint8_t note[];
};

static struct block *block_at(const void *ledger, uint32_t number)
{
    return (struct block *)(void *)((char *)ledger + (size_t)number * UNIT_BYTES);
}

static void map(struct ledger *l, size_t size)
{
    l->head = l->head ? mremap(l->head, l->size, size, MREMAP_MAYMOVE)
                      : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, l->fd, 0);
    l->size = size;
    if (l->head == MAP_FAILED)
        err(1, "cannot map the ledger");
}

static void grow(struct ledger *l, size_t size)
{
    if (ftruncate(l->fd, (off_t)size) != 0)
        err(1, "cannot grow the ledger");
    map(l, size);
}

void ledger_create(struct ledger *l)
{
    *l = (struct ledger){.fd = memfd_create("coord-ledger", MFD_CLOEXEC)};
    grow(l, FIRST_BYTES);
    l->head->version = VERSION;
    l->head->end = HEAD_UNITS;
}

bool ledger_adopt(struct ledger *l, int fd)
{
    uint32_t version;
    struct stat file;

    if (pread(fd, &version, sizeof version, 0) != sizeof version || version != VERSION ||
        fstat(fd, &file) != 0)
        return false;
    *l = (struct ledger){.fd = fd};
    map(l, (size_t)file.st_size);
    return true;
}

void ledger_close(struct ledger *l)
{
    munmap(l->head, l->size);
    close(l->fd);
}

static uint32_t take_block(struct ledger *l, uint16_t units)
{
    uint32_t number = l->head->first_free[units];

    if (number != 0) {
        l->head->first_free[units] = block_at(l->head, number)->next_free;
        return number;
    }
    number = l->head->end;
    if ((size_t)(number + units) * UNIT_BYTES > l->size)
        grow(l, 2 * l->size);
    block_at(l->head, number)->units = units;
    l->head->end = number + units;
    return number;
}

uint32_t ledger_note(struct ledger *l, uint32_t old, struct bytes note)
{
    size_t units = howmany(sizeof(struct block) + note.len, UNIT_BYTES);
    uint32_t number = 0;

    INVARIANT(units <= LEDGER_BLOCK_UNITS_MAX);
    if (note.len > 0) {
        number = take_block(l, (uint16_t)units);
        memcpy(block_at(l->head, number)->note, note.at, note.len);
        block_at(l->head, number)->len = (uint16_t)note.len;
    }
    if (old != 0) {
        struct block *block = block_at(l->head, old);
        block->len = 0;
        block->next_free = l->head->first_free[block->units];
        l->head->first_free[block->units] = old;
    }
    return number;
}

GArray *ledger_read(const struct ledger *l, void **copy)
{
    GArray *notes = g_array_new(FALSE, FALSE, sizeof(struct found_note));

    *copy = g_memdup2(l->head, (size_t)l->head->end * UNIT_BYTES);
    for (uint32_t number = HEAD_UNITS; number < l->head->end;) {
        const struct block *block = block_at(*copy, number);
        if (block->len > 0)
            g_array_append_vals(notes, &(struct found_note){number, {block->note, block->len}}, 1);
        INVARIANT(block->units > 0);
        number += block->units;
    }
    return notes;
}

bool ledger_knows_stray(const struct ledger *l, pid_t thread, bool has_daemon)
{
    struct proc_text name;

    for (size_t i = has_daemon; i < LEDGER_HELPERS && thread != 0; i++)
        if (l->head->helpers[i] == thread) /* Its pid may be another's by now. */
            return !proc_read(thread, "comm", &name) || strcmp(name.text, HELPER_NAME "\n") == 0;
    return false;
}
