// SPDX-License-Identifier: GPL-2.0
/*
 * rdmafault-io does the workloads' verified I/O. A sweep starts it thousands of times under
 * emulation, where fio needs seconds to start. Debian 12 has no tools for RDS or SMC.
 */
#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#include "io.h"

static const struct command {
	const char *name, *usage;
	int nr_args;
	void (*run)(char **args);
} commands[] = {
	{ "file", "PATH JOURNAL", 2, file_verify },
	{ "rds", "CLIENT SERVER", 2, rds_verify },
	{ "rds-fill-pool", "CLIENT SERVER", 2, rds_fill_pool },
	{ "rds-ping", "CLIENT SERVER", 2, rds_ping },
	{ "rds-drop", "CLIENT SERVER", 2, rds_drop },
	{ "smc", "CLIENT SERVER", 2, smc_verify },
	{ "smc-add-eid", "NAME", 1, smc_add_eid },
	{ "smc-add-pnetid", "NAME NETDEV DEVICE", 3, smc_add_pnetid },
	{ "smc-wait-idle", "", 0, smc_wait_idle },
	{ "mpi", "", 0, mpi_verify },
};

struct sockaddr_in parse_address(const char *text)
{
	struct sockaddr_in address = { .sin_family = AF_INET };

	if (inet_pton(AF_INET, text, &address.sin_addr) != 1)
		errx(EXIT_USAGE, "'%s' is not an IPv4 address", text);
	return address;
}

void socket_set_timeouts(int fd)
{
	struct timeval timeout = { .tv_sec = SOCKET_TIMEOUT_S };

	if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)))
		err(EXIT_FAILURE, "cannot set the socket's timeouts");
}

int socket_open(int family, int type)
{
	int fd = socket(family, type, 0);

	if (fd < 0)
		err(EXIT_FAILURE, "socket");
	socket_set_timeouts(fd);
	return fd;
}

int main(int argc, char **argv)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (argc == commands[i].nr_args + 2 && !strcmp(argv[1], commands[i].name)) {
			commands[i].run(argv + 2);
			return EXIT_SUCCESS;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(stderr, "usage: rdmafault-io %s %s\n", commands[i].name, commands[i].usage);
	return EXIT_USAGE;
}
