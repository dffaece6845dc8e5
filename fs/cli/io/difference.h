/* difference.h: prints how two values differ. */
#pragma once

#include <coord/bytes.h>

/* As `diff -u` does, which it runs. */
int difference_print(const char *old_label, struct bytes old, const char *new_label,
                     struct bytes new);
