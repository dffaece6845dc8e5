/* difference.h: prints how two values differ. */
#pragma once

#include <coord/bytes.h>

/* Prints the output of `diff -u`, which it runs. Returns 0 or a negative errno. */
int difference_print(const char *old_label, struct bytes old, const char *new_label,
                     struct bytes new);
