// SPDX-License-Identifier: GPL-2.0
/*
 * Verified datagrams and RDMA between two RDS sockets. There are no atomics, because RDS posts
 * only masked atomics, which rxe does not have.
 */
#include <err.h>
#include <errno.h>
#include <linux/rds.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "io.h"

#define SMALL		64
#define RDMA_LENGTH	(16 << 10)
#define MAX_DATAGRAM	(16 << 10)
#define POOL_SIZE	16

/* RDS cuts a datagram into fragments of 4 KiB. */
static const size_t sizes[] = { SMALL, 4096, 10000 };

struct endpoint {
	int fd;
	struct sockaddr_in address;
};

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(struct rds_rdma_args))];
};

/* The port is random, so a late datagram of an earlier run finds no socket. */
static struct endpoint endpoint_open(const char *address)
{
	struct endpoint end = { socket_open(AF_RDS, SOCK_SEQPACKET), parse_address(address) };
	socklen_t length = sizeof(end.address);
	int transport = RDS_TRANS_IB;

	/* Otherwise RDS would use TCP if the address has no RDMA device. */
	if (setsockopt(end.fd, SOL_RDS, SO_RDS_TRANSPORT, &transport, sizeof(transport)))
		err(EXIT_FAILURE, "cannot choose the RDMA transport");
	if (bind(end.fd, (struct sockaddr *)&end.address, length) ||
	    getsockname(end.fd, (struct sockaddr *)&end.address, &length))
		err(EXIT_FAILURE, "bind to %s", address);
	return end;
}

/* Sends a datagram, with a control message if @args is not NULL. Returns the datagram's seed. */
static uint64_t send_datagram(struct endpoint *from, struct endpoint *to, size_t length,
			      int type, const void *args, size_t args_length)
{
	uint64_t seed = pattern_seed();
	struct iovec iov = { pattern_alloc(seed, length), length };
	union control control = { .header = { CMSG_LEN(args_length), SOL_RDS, type } };
	struct msghdr msg = { &to->address, sizeof(to->address), &iov, 1 };

	if (args) {
		memcpy(CMSG_DATA(&control.header), args, args_length);
		msg.msg_control = &control;
		msg.msg_controllen = CMSG_SPACE(args_length);
	}
	if (sendmsg(from->fd, &msg, 0) < 0)
		err(EXIT_FAILURE, "send of %zu bytes", length);
	free(iov.iov_base);
	return seed;
}

/* Returns the length of the next datagram, or 0 for a notification. */
static size_t receive(struct endpoint *end, void *data, union control *control)
{
	struct iovec iov = { data, MAX_DATAGRAM };
	struct msghdr msg = { NULL, 0, &iov, 1, control, sizeof(*control) };
	ssize_t length;

	memset(control, 0, sizeof(*control));
	length = recvmsg(end->fd, &msg, 0);
	if (length < 0 && errno == EAGAIN)
		errx(EXIT_FAILURE, "nothing arrived in %d s", SOCKET_TIMEOUT_S);
	if (length < 0)
		err(EXIT_FAILURE, "receive");
	return length;
}

/* RDS promises to deliver each datagram once, and in order. Returns its RDMA cookie, if any. */
static rds_rdma_cookie_t receive_datagram(struct endpoint *end, uint64_t seed, size_t length)
{
	void *data = pattern_alloc(pattern_seed(), MAX_DATAGRAM);
	rds_rdma_cookie_t cookie = 0;
	union control control;
	size_t got = receive(end, data, &control);

	if (got != length)
		errx(EXIT_WRONG_DATA, "the next datagram has %zu bytes, not %zu", got, length);
	pattern_verify(data, seed, length, "datagram");
	if (control.header.cmsg_type == RDS_CMSG_RDMA_DEST)
		memcpy(&cookie, CMSG_DATA(&control.header), sizeof(cookie));
	free(data);
	return cookie;
}

static void exchange(struct endpoint *from, struct endpoint *to, size_t count)
{
	uint64_t seeds[ARRAY_SIZE(sizes)];

	for (size_t i = 0; i < count; i++)
		seeds[i] = send_datagram(from, to, sizes[i], 0, NULL, 0);
	for (size_t i = 0; i < count; i++)
		receive_datagram(to, seeds[i], sizes[i]);
}

/* Returns the operation's status. @seed is set for the datagram that follows the operation. */
static int rdma(struct endpoint *from, struct endpoint *to, rds_rdma_cookie_t cookie, void *local,
		bool write, uint64_t *seed)
{
	struct rds_iovec iov = { (uintptr_t)local, RDMA_LENGTH };
	struct rds_rdma_args args = {
		.cookie = cookie,
		.remote_vec.bytes = RDMA_LENGTH,
		.local_vec_addr = (uintptr_t)&iov,
		.nr_local = 1,
		.flags = RDS_RDMA_NOTIFY_ME | RDS_RDMA_FENCE | (write ? RDS_RDMA_READWRITE : 0),
	};
	struct rds_rdma_notify notify;
	char data[MAX_DATAGRAM];
	union control control;

	*seed = send_datagram(from, to, SMALL, RDS_CMSG_RDMA_ARGS, &args, sizeof(args));
	if (receive(from, data, &control) || control.header.cmsg_type != RDS_CMSG_RDMA_STATUS)
		errx(EXIT_WRONG_DATA, "a datagram arrived, although none was outstanding");
	memcpy(&notify, CMSG_DATA(&control.header), sizeof(notify));
	return notify.status;
}

/* Registers the client's buffer, and returns its cookie as the server has received it. */
static rds_rdma_cookie_t share(struct endpoint *client, struct endpoint *server, void *data)
{
	struct rds_get_mr_args map = {
		.vec = { (uintptr_t)data, RDMA_LENGTH },
		.flags = RDS_RDMA_USE_ONCE | RDS_RDMA_INVALIDATE | RDS_RDMA_READWRITE,
	};
	uint64_t seed = send_datagram(client, server, SMALL, RDS_CMSG_RDMA_MAP, &map, sizeof(map));

	return receive_datagram(server, seed, SMALL);
}

/* RDS uses an MR again only after it has been invalidated, which it would otherwise put off. */
static void flush_mrs(struct endpoint *end)
{
	struct rds_free_mr_args all = {};

	if (setsockopt(end->fd, SOL_RDS, RDS_FREE_MR, &all, sizeof(all)))
		err(EXIT_FAILURE, "cannot flush the MRs");
}

/* The client registers a buffer, and the server writes or reads it. */
static void verify_rdma(struct endpoint *client, struct endpoint *server, bool write)
{
	const char *what = write ? "RDMA WRITE" : "RDMA READ";
	uint64_t client_seed = pattern_seed(), server_seed = pattern_seed(), seed;
	void *client_data = pattern_alloc(client_seed, RDMA_LENGTH);
	void *server_data = pattern_alloc(server_seed, RDMA_LENGTH);
	int status = rdma(server, client, share(client, server, client_data), server_data, write,
			  &seed);

	if (status != RDS_RDMA_SUCCESS)
		errx(EXIT_FAILURE, "%s failed with RDS status %d", what, status);
	receive_datagram(client, seed, SMALL);
	pattern_verify(write ? client_data : server_data, write ? server_seed : client_seed,
		       RDMA_LENGTH, what);
	flush_mrs(client);
	free(client_data);
	free(server_data);
}

void rds_verify(char **args)
{
	struct endpoint client = endpoint_open(args[0]), server = endpoint_open(args[1]);

	exchange(&client, &server, ARRAY_SIZE(sizes));
	exchange(&server, &client, ARRAY_SIZE(sizes));
	verify_rdma(&client, &server, true);
	verify_rdma(&client, &server, false);
}

/*
 * RDS adds an MR to its pool whenever none is free, and a run needs one or more, depending on its
 * timing. A pool that grew later would look like a leak.
 */
void rds_fill_pool(char **args)
{
	struct endpoint client = endpoint_open(args[0]), server = endpoint_open(args[1]);
	void *data = pattern_alloc(pattern_seed(), RDMA_LENGTH);

	for (int i = 0; i < POOL_SIZE; i++)
		share(&client, &server, data);
	close(client.fd);
	flush_mrs(&server);
	free(data);
}

void rds_ping(char **args)
{
	struct endpoint client = endpoint_open(args[0]), server = endpoint_open(args[1]);

	exchange(&client, &server, 1);
	exchange(&server, &client, 1);
}

/*
 * RDS has no call that ends a connection. But an RDMA operation with a bad key moves the QP to the
 * error state, and RDS then connects again: see rds_send_xmit().
 */
void rds_drop(char **args)
{
	struct endpoint client = endpoint_open(args[0]), server = endpoint_open(args[1]);
	const rds_rdma_cookie_t bad_key = 0xffffff00;
	void *data = pattern_alloc(pattern_seed(), RDMA_LENGTH);
	uint64_t seed;

	if (rdma(&client, &server, bad_key, data, true, &seed) == RDS_RDMA_SUCCESS)
		errx(EXIT_FAILURE, "an RDMA WRITE with a bad key has succeeded");
	free(data);
}
