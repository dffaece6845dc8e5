/* host.c: what the ZooKeeper port's four-letter words tell of this process and its machine. */
#include "server/daemon/server.h"

#include <dirent.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

static struct stat stat_or_zeroes(int directory, const char *path)
{
    struct stat st;
    return fstatat(directory, path, &st, 0) == 0 ? st : (struct stat){0};
}

static uint64_t count_open_files(void)
{
    DIR *descriptors = opendir("/proc/self/fd");
    uint64_t count = 0;

    if (!descriptors)
        return 0;
    for (const struct dirent *entry; (entry = readdir(descriptors));)
        count += entry->d_name[0] != '.';
    closedir(descriptors);
    return count - 1; /* The listing itself was one. */
}

void host_describe(void *server, struct zk_host *host)
{
    const struct server *s = server;
    struct sysinfo machine = {0};
    struct rlimit files = {0};

    uname(&host->system);
    sysinfo(&machine);
    getrlimit(RLIMIT_NOFILE, &files);
    host->built_s = stat_or_zeroes(s->directory, "/proc/self/exe").st_mtime;
    host->port = s->zk.has_keys ? -1 : s->settings->zk.port;
    host->tls_port = s->zk.has_keys ? s->settings->zk.port : -1;
    host->data_directory = s->settings->data;
    host->checkpoint_bytes = (uint64_t)stat_or_zeroes(s->directory, TREE_STORE_FILE).st_size;
    host->log_bytes = s->status.log_bytes;
    host->open_files = count_open_files();
    host->open_files_max = files.rlim_cur;
    host->free_memory_bytes = (uint64_t)machine.freeram * machine.mem_unit;
    host->memory_bytes = (uint64_t)machine.totalram * machine.mem_unit;
}
