/* nameserver: answers DNS queries on a loopback address, from a file that it reads each time.
 *
 *   nameserver IP FILE
 *
 * FILE has lines of "IPV4 NAME". While it is missing, no query is answered. Each name that is
 * asked for is printed, after a first line that says "ready". */
#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <err.h>
#include <resolv.h>
#include <stdio.h>
#include <string.h>

enum { RECORD_HEAD_BYTES = 12 };

/* Turns the query into its answer, and returns that one's length. */
static size_t answer(FILE *zone, const char *asked, uint8_t *packet, size_t question_end)
{
    static const uint8_t head[RECORD_HEAD_BYTES] = {
        NS_CMPRSFLGS, NS_HFIXEDSZ, 0, ns_t_a, 0, ns_c_in, 0, 0, 0, 0, 0, NS_INADDRSZ};
    HEADER *header = (HEADER *)packet;
    char ip[64], name[64];
    size_t len = question_end;
    uint16_t count = 0;

    header->qr = header->ra = 1;
    header->rcode = ns_r_nxdomain;
    while (fscanf(zone, "%63s %63s", ip, name) == 2) {
        if (strcmp(name, asked) != 0)
            continue;
        header->rcode = ns_r_noerror;
        if (packet[question_end - 3] != ns_t_a || len + sizeof head + NS_INADDRSZ > NS_PACKETSZ)
            continue;
        memcpy(packet + len, head, sizeof head);
        inet_pton(AF_INET, ip, packet + len + sizeof head);
        len += sizeof head + NS_INADDRSZ;
        count++;
    }
    header->ancount = htons(count);
    header->arcount = 0;
    return len;
}

int main(int argc, char **argv)
{
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_port = htons(NS_DEFAULTPORT)}, asker;
    int fd = socket(AF_INET, SOCK_DGRAM, 0);

    if (argc != 3 || inet_pton(AF_INET, argv[1], &own.sin_addr) != 1)
        errx(2, "usage: nameserver IP FILE");
    if (bind(fd, &own, sizeof own) != 0)
        err(1, "%s", argv[1]);
    setlinebuf(stdout);
    puts("ready");
    for (;;) {
        _Alignas(HEADER) uint8_t packet[NS_PACKETSZ];
        char name[NS_MAXDNAME];
        socklen_t size = sizeof asker;
        ssize_t len = recvfrom(fd, packet, sizeof packet, 0, &asker, &size);
        int name_len = len > NS_HFIXEDSZ + NS_QFIXEDSZ
                           ? dn_expand(packet, packet + len - NS_QFIXEDSZ, packet + NS_HFIXEDSZ,
                                       name, sizeof name)
                           : -1;
        FILE *zone = name_len > 0 ? fopen(argv[2], "r") : NULL;

        if (!zone)
            continue;
        size_t question_end = NS_HFIXEDSZ + (size_t)name_len + NS_QFIXEDSZ;
        sendto(fd, packet, answer(zone, name, packet, question_end), 0, &asker, size);
        fclose(zone);
        puts(name);
    }
}
