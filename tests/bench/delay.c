/* delay.c: a stretch of network. It makes a TUN device, and hands each packet that is routed into
 * it back to the kernel a while later. Not every kernel has netem. */
#include "lib/base.h"
#include "tests/bench/measure.h"

#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <unistd.h>

struct packet {
    double due;
    size_t len;
    STAILQ_ENTRY(packet) in_line;
    uint8_t bytes[];
};

static STAILQ_HEAD(, packet) line = STAILQ_HEAD_INITIALIZER(line);

static int open_device(const char *name)
{
    struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI};
    int device = open("/dev/net/tun", O_RDWR | O_NONBLOCK);

    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    if (device < 0 || ioctl(device, TUNSETIFF, &request) != 0)
        err(1, "/dev/net/tun");
    return device;
}

static void take_packets(int device, double delay_seconds)
{
    static uint8_t bytes[UINT16_MAX];

    for (ssize_t len; (len = read(device, bytes, sizeof bytes)) > 0;) {
        struct packet *p = allocated(malloc(sizeof *p + (size_t)len));

        *p = (struct packet){.due = seconds_now() + delay_seconds, .len = (size_t)len};
        memcpy(p->bytes, bytes, p->len);
        STAILQ_INSERT_TAIL(&line, p, in_line);
    }
}

/* Returns the seconds until the next packet is due. */
static double return_packets(int device)
{
    for (struct packet *p; (p = STAILQ_FIRST(&line)); free(p)) {
        double left = p->due - seconds_now();

        if (left > 0)
            return left;
        if (write(device, p->bytes, p->len) < 0)
            err(1, "write");
        STAILQ_REMOVE_HEAD(&line, in_line);
    }
    return 1;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: delay DEVICE SECONDS");
    double delay_seconds = positive_number(argv[2]);
    struct pollfd device = {.fd = open_device(argv[1]), .events = POLLIN};

    prctl(PR_SET_TIMERSLACK, 1);
    announce_running();
    for (;;) {
        long ns = (long)(return_packets(device.fd) * 1e9);

        if (ppoll(&device, 1, &(struct timespec){ns / 1000000000, ns % 1000000000}, NULL) > 0)
            take_packets(device.fd, delay_seconds);
    }
}
