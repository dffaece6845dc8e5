/* measure.h: what the benchmark's programs share. Each prints one line of key=value figures, or
 * exits with 1 at the first unexpected result. */
#pragma once

#include <coord/bytes.h>

#include <err.h>

double seconds_now(void);
void sleep_seconds(double seconds);

/* Exits unless it is a number above 0. */
double positive_number(const char *text);

/* Tells whoever reads our output that the set-up is over. */
void announce_running(void);

/* Samples are durations in seconds. */
void sample_add(struct buffer *samples, double seconds);
/* Prints their count, rate and percentiles, without ending the line, and frees them. */
void samples_report(struct buffer *samples, double elapsed_seconds);

/* Connects to the port of the first of "127.0.0.1:PORT,...". Returns a socket, or -1. */
int connect_loopback(const char *hosts);

/* Splits a copy of the text at its commas, and returns the number of parts. */
size_t split_list(const char *text, const char **parts, size_t most);
