/* node_codec.h: node.h's types on the wire. What is decoded borrows from the input, and a decoder
 * that meets bad input fails its reader. An encoder is given its reader's wire version. */
#pragma once

#include <coord/node.h>

void coord_stat_encode(struct buffer *out, const struct coord_stat *stat, uint32_t version);
void coord_stat_decode(struct reader *r, struct coord_stat *stat);

void coord_entry_encode(struct buffer *out, const struct coord_entry *entry, uint32_t version);
void coord_entry_decode(struct reader *r, struct coord_entry *entry);

/* An event must end its input: whatever follows is read as its extras. */
void coord_event_encode(struct buffer *out, const struct coord_event *event, uint32_t version);
void coord_event_decode(struct reader *r, struct coord_event *event);
