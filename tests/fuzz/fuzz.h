/* fuzz.h: what the libFuzzer targets share. Each fuzz_NAME.c is one target. */
#pragma once

#include "lib/base.h"

#include <coord/bytes.h>

struct rig_pipe;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Takes a length of one byte and that many bytes, or the rest. Mutations keep such pieces whole
 * far more often than frames with 32-bit lengths. */
struct bytes fuzz_piece(struct reader *r);

/* Sends the input to a server in one of two ways, which its first byte picks: as it is, or each
 * piece as a frame. Then another client must still be able to write. */
void fuzz_port(struct rig_pipe *pipe, struct bytes input);

/* Returns a descriptor that reads as the input, and is the same each time. */
int fuzz_file(struct bytes input);
