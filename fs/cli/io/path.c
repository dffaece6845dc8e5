#include "fs/cli/io/path.h"

#include "lib/text.h"

#include <string.h>

char *path_join(const char *directory, const char *name)
{
    size_t len = strlen(directory);

    return text_format("%s%s%s", directory,
                       len > 0 && directory[len - 1] != '/' && *name ? "/" : "", name);
}

const char *path_below(const char *path, const char *top)
{
    const char *below = path + strlen(top);

    return below + (*below == '/');
}

const char *path_last_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}
