/* quote.h: prints users' bytes so that they stay on one line and cannot command a terminal. */
#pragma once

#include <coord/bytes.h>

/* Prints the bytes as they are, but writes backslashes, control characters and invalid UTF-8 as \\,
 * \n, \t and \xHH. */
void quote_text(struct bytes value);

/* Prints a JSON string. A byte that is not UTF-8 becomes \udcHH, as in Python's surrogateescape. */
void quote_json(struct bytes value);
