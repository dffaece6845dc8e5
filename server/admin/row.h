/* row.h: one line of a list that coordd prints, as NAME=VALUE words or as a JSON object. */
#pragma once

#include <coord/bytes.h>

#include <glib.h>

enum { ROW_TEXTS_BYTES = 4096 }; /* A size for g_string_chunk_new(). */

/* Copies text out of a frame, for a row that is printed later. */
struct bytes row_keep(GStringChunk *texts, struct bytes text);

struct row {
    bool json;
    unsigned fields; /* How many have been printed. */
};

/* Prints a field's name. Its value must follow. */
void row_name(struct row *row, const char *name);

/* Prints a field whose value is not known: - or null. */
void row_unknown(struct row *row, const char *name);

/* Empty text counts as not known. */
void row_text(struct row *row, const char *name, struct bytes text);
void row_number(struct row *row, const char *name, uint64_t number);
void row_seconds(struct row *row, const char *name, uint64_t ms);

/* Ends the line, and makes the row ready for the next. */
void row_end(struct row *row);
