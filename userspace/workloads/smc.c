// SPDX-License-Identifier: GPL-2.0
/* A verified stream over SMC-R, and the netlink requests that the workload needs. */
#include <err.h>
#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/genetlink.h>
#include <linux/tcp.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "io.h"

/* These are from <linux/smc.h> of Linux 5.16. Some systems that we build on are older. */
#define SMC_FAMILY		"SMC_GEN_NETLINK"
#define SMC_GET_LGR_SMCR	2
#define SMC_ADD_UEID		10
#define SMC_EID_ENTRY		1
#define PNET_FAMILY		"SMC_PNETID"
#define PNET_ADD		2
#define PNET_NAME		1
#define PNET_NETDEV		2
#define PNET_DEVICE		3

/* The kernel doubles this. The sizes below add up to more, so the ring buffers wrap. */
#define BUFFER		8192
#define POLL_US		20000

static const size_t sizes[] = { 64, 6000, 6000, 6000 };

static int endpoint_open(struct sockaddr_in *address)
{
	int fd = socket_open(AF_SMC, SOCK_STREAM), size = BUFFER;
	socklen_t length = sizeof(*address);

	if (setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size)) ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size)) ||
	    bind(fd, (struct sockaddr *)address, length) ||
	    getsockname(fd, (struct sockaddr *)address, &length))
		err(EXIT_FAILURE, "bind");
	return fd;
}

static void transfer(int from, int to, size_t length)
{
	uint64_t seed = pattern_seed();
	char *sent = pattern_alloc(seed, length), *data = pattern_alloc(pattern_seed(), length);
	ssize_t done;

	for (size_t total = 0; total < length; total += done) {
		done = send(from, sent + total, length - total, MSG_NOSIGNAL);
		if (done < 0)
			err(EXIT_FAILURE, "send of %zu bytes", length);
	}
	for (size_t total = 0; total < length; total += done) {
		/* If only the sender's link has failed, the receiver hears of that much later. */
		struct pollfd ends[] = { { to, POLLIN }, { from, POLLRDHUP } };

		if (poll(ends, ARRAY_SIZE(ends), SOCKET_TIMEOUT_S * 1000) <= 0)
			errx(EXIT_FAILURE, "nothing arrived in %d s", SOCKET_TIMEOUT_S);
		if (!ends[0].revents)
			errx(EXIT_FAILURE, "the sender's connection was reset");
		done = recv(to, data + total, length - total, 0);
		if (done < 0)
			err(EXIT_FAILURE, "receive");
		if (!done)
			errx(EXIT_FAILURE, "receive: the connection was closed");
		pattern_verify(data, seed, total + done, "stream");
	}
	free(sent);
	free(data);
}

void smc_verify(char **args)
{
	struct sockaddr_in source = parse_address(args[0]), target = parse_address(args[1]);
	int client = endpoint_open(&source), listener = endpoint_open(&target), server;
	struct tcp_info info = {};
	socklen_t length = sizeof(info);
	size_t total = 0;

	/*
	 * A client that is preempted just after its last TCP message is not yet waiting for the
	 * server's CONFIRM LINK, drops it, and falls back to TCP. With one CPU that is frequent.
	 */
	sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 });
	/* The kernel does the server's half of the handshake without waiting for accept(). */
	if (listen(listener, 1) || connect(client, (struct sockaddr *)&target, sizeof(target)))
		err(EXIT_FAILURE, "connect");
	sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){});
	server = accept(listener, NULL, NULL);
	if (server < 0)
		err(EXIT_FAILURE, "accept");
	socket_set_timeouts(server);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		transfer(client, server, sizes[i]);
		transfer(server, client, sizes[i]);
		total += sizes[i];
	}

	/* SMC falls back to TCP silently. Otherwise its TCP socket carries only the handshake. */
	if (getsockopt(client, IPPROTO_TCP, TCP_INFO, &info, &length))
		err(EXIT_FAILURE, "TCP_INFO");
	if (info.tcpi_bytes_received >= total)
		errx(EXIT_FAILURE, "SMC fell back to TCP");
}

/* A request's attributes are strings. An attribute's type is its index. */
struct request {
	uint16_t family, flags;
	uint8_t command;
	const char *strings[4];
};

/* @callback gets each answer. Returns -1 and sets errno if the kernel refuses. */
static int send_request(const struct request *request, mnl_cb_t callback, void *data)
{
	struct mnl_socket *socket = mnl_socket_open(NETLINK_GENERIC);
	char buffer[8192];
	struct nlmsghdr *header = mnl_nlmsg_put_header(buffer);
	struct genlmsghdr *generic = mnl_nlmsg_put_extra_header(header, sizeof(*generic));
	int ret;

	header->nlmsg_type = request->family;
	header->nlmsg_flags = NLM_F_REQUEST | request->flags;
	generic->cmd = request->command;
	for (size_t type = 0; type < ARRAY_SIZE(request->strings); type++)
		if (request->strings[type] &&
		    !mnl_attr_put_strz_check(header, sizeof(buffer), type, request->strings[type]))
			errx(EXIT_USAGE, "a name is too long");
	if (!socket || mnl_socket_sendto(socket, header, header->nlmsg_len) < 0)
		err(EXIT_FAILURE, "netlink");
	do {
		ret = mnl_socket_recvfrom(socket, buffer, sizeof(buffer));
		if (ret > 0)
			ret = mnl_cb_run(buffer, ret, 0, 0, callback, data);
	} while (ret > 0);
	mnl_socket_close(socket);
	return ret;
}

static int read_family(const struct nlmsghdr *header, void *family)
{
	const struct nlattr *attribute;

	mnl_attr_for_each(attribute, header, GENL_HDRLEN)
		if (mnl_attr_get_type(attribute) == CTRL_ATTR_FAMILY_ID)
			*(uint16_t *)family = mnl_attr_get_u16(attribute);
	return MNL_CB_OK;
}

static uint16_t find_family(const char *name)
{
	struct request get = { GENL_ID_CTRL, NLM_F_ACK, CTRL_CMD_GETFAMILY,
			       { [CTRL_ATTR_FAMILY_NAME] = name } };
	uint16_t family = 0;

	if (send_request(&get, read_family, &family))
		err(EXIT_FAILURE, "netlink family %s", name);
	return family;
}

/* SMC-R version 2, which is the one for RoCEv2, is used only if both ends share an EID. */
void smc_add_eid(char **args)
{
	char eid[33];
	struct request add = { find_family(SMC_FAMILY), NLM_F_ACK, SMC_ADD_UEID,
			       { [SMC_EID_ENTRY] = eid } };

	snprintf(eid, sizeof(eid), "%-32s", args[0]);
	if (send_request(&add, NULL, NULL) && errno != EEXIST)
		err(EXIT_FAILURE, "cannot add the EID");
}

/* Linux 6.1 finds the rxe device of a netdev only if the two have the same PNET ID. */
void smc_add_pnetid(char **args)
{
	struct request add = {
		find_family(PNET_FAMILY), NLM_F_ACK, PNET_ADD,
		{ [PNET_NAME] = args[0], [PNET_NETDEV] = args[1], [PNET_DEVICE] = args[2] },
	};

	if (send_request(&add, NULL, NULL) && errno != EEXIST)
		err(EXIT_FAILURE, "cannot add the PNET ID");
}

static int count(const struct nlmsghdr *header, void *total)
{
	++*(int *)total;
	return MNL_CB_OK;
}

/* Waits until there is no link group. */
void smc_wait_idle(char **args)
{
	struct request dump = { find_family(SMC_FAMILY), NLM_F_DUMP, SMC_GET_LGR_SMCR };

	for (int waited = 0; waited < SOCKET_TIMEOUT_S * 1000000; waited += POLL_US) {
		int groups = 0;

		if (send_request(&dump, count, &groups))
			err(EXIT_FAILURE, "cannot list the link groups");
		if (!groups)
			return;
		usleep(POLL_US);
	}
	errx(EXIT_FAILURE, "a link group is still there after %d s", SOCKET_TIMEOUT_S);
}
