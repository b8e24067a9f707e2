/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WORKLOADS_IO_H
#define WORKLOADS_IO_H

#include <netinet/in.h>
#include <stddef.h>
#include <stdint.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* An operation that reports an error ends the program with EXIT_FAILURE. */
#define EXIT_USAGE	2
#define EXIT_WRONG_DATA	3

/* A socket operation that makes no progress for this long has failed. */
#define SOCKET_TIMEOUT_S 20

/* A pattern is a stream of bytes that follows from its seed. No two I/Os have the same seed. */
uint64_t pattern_seed(void);
void *pattern_alloc(uint64_t seed, size_t length);
void pattern_verify(const void *data, uint64_t seed, size_t length, const char *what);

struct sockaddr_in parse_address(const char *text);
int socket_open(int family, int type);
void socket_set_timeouts(int fd);

void file_verify(char **args);
void rds_verify(char **args);
void rds_fill_pool(char **args);
void rds_ping(char **args);
void rds_drop(char **args);
void smc_verify(char **args);
void smc_add_eid(char **args);
void smc_add_pnetid(char **args);
void smc_wait_idle(char **args);
void mpi_verify(char **args);

#endif
