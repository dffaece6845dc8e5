/* member_text.h: a cluster's members as an operator writes them.
 * On failure these return false and put one line in *error, which the caller frees. */
#pragma once

#include "server/zab/members.h"

/* "ID=HOST:PORT", as a voter. */
bool member_parse(const char *text, struct member *member, char **error);

/* A list of those, separated by commas. No two may share an id or a port. */
bool member_list_parse(const char *text, struct members *members, char **error);
