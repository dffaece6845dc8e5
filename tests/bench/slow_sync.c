/* slow_sync.c: preloaded into a server, it makes each sync take 2 ms longer. */
#include <sys/syscall.h>
#include <unistd.h>

enum { DELAY_MICROSECONDS = 2000 };

int fsync(int fd)
{
    usleep(DELAY_MICROSECONDS);
    return (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    usleep(DELAY_MICROSECONDS);
    return (int)syscall(SYS_fdatasync, fildes);
}
