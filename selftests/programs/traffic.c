// SPDX-License-Identifier: GPL-2.0
/*
 * traffic [NAME=VALUE]...
 *
 * A verbs program that knows nothing of rdmafault, holds both ends of its
 * connections, and checks every byte. It connects and prints its QP numbers.
 * Then each line of input is a number of messages to send on each connection,
 * 0 meaning until the next line, and it answers with how that went; or it is
 * "events", for the client's asynchronous events. All its output is JSON, an object a line.
 */
#include <endian.h>
#include <err.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "traffic.h"

/* How long an unreliable receiver waits for what may have been lost. */
#define PATIENCE_MS 1000
#define POLL_BATCH 16

static struct connection *connections;
static bool intact = true;

static double now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void fill(const struct connection *connection, long message, void *memory)
{
	long i;

	for (i = 0; i < settings.size / 8; i++)
		((uint64_t *)memory)[i] = word_of(connection - connections, message, i);
}

static void check(const struct connection *connection, long message, const void *memory)
{
	long i;

	for (i = 0; i < settings.size / 8; i++)
		intact &= ((const uint64_t *)memory)[i] ==
			  word_of(connection - connections, message, i);
}

static char *slot(const struct end *end, long message)
{
	return end->memory + message % settings.depth * slot_size();
}

static char *receive_slot(const struct end *end, long receive)
{
	return slot(end, receive) + settings.depth * slot_size();
}

static enum ibv_wr_opcode op_of(long message)
{
	return settings.ops[message % settings.op_count];
}

static bool needs_receive(long message)
{
	return op_of(message) == IBV_WR_SEND || op_of(message) == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static void offer_receives(struct connection *connection)
{
	for (; connection->offered - connection->received < settings.depth; connection->offered++) {
		struct ibv_sge sge = {
			(uintptr_t)receive_slot(&connection->server, connection->offered),
			slot_size(), connection->server.mr->lkey
		};
		struct ibv_recv_wr wr = {
			.wr_id = connection - connections, .sg_list = &sge, .num_sge = 1
		}, *bad;

		if (ibv_post_recv(connection->server.qp, &wr, &bad))
			errx(1, "ibv_post_recv");
	}
}

static void post_request(struct connection *connection)
{
	long message = connection->posted++;
	char *local = slot(&connection->client, message);
	char *remote = slot(&connection->server, message);
	struct ibv_sge sge = { (uintptr_t)local, settings.size, connection->client.mr->lkey };
	struct ibv_send_wr wr = {
		.wr_id = connection - connections, .sg_list = &sge, .num_sge = 1,
		.opcode = op_of(message), .send_flags = IBV_SEND_SIGNALED,
		.imm_data = htobe32(message),
		.wr.rdma = { (uintptr_t)remote, connection->server.mr->rkey },
	}, *bad;

	fill(connection, message, wr.opcode == IBV_WR_RDMA_READ ? remote : local);
	if (wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		sge.length = sizeof(uint64_t);
		wr.wr.atomic.remote_addr = (uintptr_t)connection->server.memory +
					   2 * settings.depth * slot_size();
		wr.wr.atomic.compare_add = 1;
		wr.wr.atomic.rkey = connection->server.mr->rkey;
	} else if (connection->ah) {
		wr.wr.ud.ah = connection->ah;
		wr.wr.ud.remote_qpn = connection->server.qp->qp_num;
		wr.wr.ud.remote_qkey = QKEY;
	}
	connection->needing += needs_receive(message);
	if (ibv_post_send(connection->client.qp, &wr, &bad))
		connection->status = IBV_WC_GENERAL_ERR;
}

static void request_done(struct connection *connection)
{
	long message = connection->completed++;
	const char *local = slot(&connection->client, message);

	if (op_of(message) == IBV_WR_ATOMIC_FETCH_AND_ADD)
		intact &= *(const long *)local == connection->atomics++;
	else if (op_of(message) == IBV_WR_RDMA_READ)
		check(connection, message, local);
	else if (op_of(message) != IBV_WR_SEND)
		check(connection, message, slot(&connection->server, message));
}

static void receive_done(struct connection *connection, const struct ibv_wc *wc)
{
	const char *data = receive_slot(&connection->server, connection->received++) +
			   (connection->ah ? GRH_LEN : 0);
	long message = wc->opcode == IBV_WC_RECV ? *(const long *)data :
						   (long)be32toh(wc->imm_data);

	if (wc->opcode == IBV_WC_RECV)
		check(connection, message, data);
	intact &= message > connection->last_received;
	connection->last_received = message;
	connection->arrivals |= 1UL << (message & 63);
}

/* Return: whether anything completed. */
static bool reap(const struct host *host)
{
	struct ibv_wc wc[POLL_BATCH];
	int count = ibv_poll_cq(host->cq, POLL_BATCH, wc), i;

	for (i = 0; i < count; i++) {
		struct connection *connection = &connections[wc[i].wr_id];

		if (wc[i].status)
			connection->status = connection->status ?: wc[i].status;
		else if (host == &client)
			request_done(connection);
		else
			receive_done(connection, &wc[i]);
	}
	return count > 0;
}

/* Return: whether the connection still waits for something. */
static bool advance(struct connection *connection, long end, double running_ms, double idle_ms)
{
	bool reliable = settings.type == IBV_QPT_RC;

	if (connection->status)
		return false;
	if (running_ms >= (double)settings.recv_delay_ms)
		offer_receives(connection);
	/* A reliable sender never outruns its receiver, unless asked to. */
	while (connection->posted < end && !connection->status &&
	       connection->posted - connection->completed < settings.depth &&
	       (!reliable || connection->needing - connection->received < settings.depth))
		post_request(connection);
	return connection->completed < connection->posted || connection->posted < end ||
	       (connection->received < connection->needing && (reliable || idle_ms < PATIENCE_MS));
}

static void print_outcome(const struct connection *connection)
{
	printf("%s{\"status\": %d, \"completed\": %ld, ", connection == connections ? "" : ", ",
	       connection->status, connection->completed);
	printf("\"received\": %ld, \"arrivals\": %lu}", connection->received, connection->arrivals);
}

static void run(long count)
{
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	long end = count ? connections->posted + count : LONG_MAX, i;
	double start = now_ms(), active = start, longest_wait = 0;
	bool waiting = true;
	char line[32];

	while (waiting) {
		if (end == LONG_MAX && poll(&input, 1, 0) > 0) {
			end = 0;
			if (!fgets(line, sizeof(line), stdin))
				exit(0);
		}
		waiting = end == LONG_MAX;
		for (i = 0; i < settings.qps; i++)
			waiting |= advance(&connections[i], end, now_ms() - start,
					   now_ms() - active);
		if (reap(&server) + reap(&client)) {
			double previous = active;

			active = now_ms();
			if (active - previous > longest_wait)
				longest_wait = active - previous;
		} else if (waiting) {
			usleep(settings.idle_us);
		}
	}

	printf("{\"intact\": %s, \"ms\": %.3f, \"longest_wait_ms\": %.3f, \"qps\": [",
	       intact ? "true" : "false", active - start, longest_wait);
	for (i = 0; i < settings.qps; i++)
		print_outcome(&connections[i]);
	puts("]}");
}

static void print_end(const char *name, const struct end *end)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	if (ibv_query_qp(end->qp, &attr, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT, &init))
		err(1, "ibv_query_qp");
	printf("\"%s\": {\"qpn\": %u, \"timeout\": %u, \"retry_cnt\": %u, \"rnr_retry\": %u, ",
	       name,
	       end->qp->qp_num, attr.timeout, attr.retry_cnt, attr.rnr_retry);
	printf("\"min_rnr_timer\": %u, \"max_rd_atomic\": %u, \"sq_psn\": %u}", attr.min_rnr_timer,
	       attr.max_rd_atomic, attr.sq_psn);
}

static void print_events(void)
{
	struct pollfd readable = { .fd = client.context->async_fd, .events = POLLIN };
	struct ibv_async_event event;
	const char *separator = "";

	fputs("[", stdout);
	while (poll(&readable, 1, 0) > 0 && !ibv_get_async_event(client.context, &event)) {
		printf("%s%d", separator, event.event_type);
		ibv_ack_async_event(&event);
		separator = ", ";
	}
	puts("]");
}

int main(int argc, char **argv)
{
	char line[32];
	long i;

	parse_settings(argc, argv);
	setvbuf(stdin, NULL, _IONBF, 0);
	setvbuf(stdout, NULL, _IOLBF, 0);
	connections = calloc(settings.qps, sizeof(*connections));
	if (!connections)
		err(1, "calloc");
	open_hosts();

	fputs("[", stdout);
	for (i = 0; i < settings.qps; i++) {
		connect_pair(&connections[i]);
		fputs(i ? ", {" : "{", stdout);
		print_end("client", &connections[i].client);
		fputs(", ", stdout);
		print_end("server", &connections[i].server);
		fputs("}", stdout);
	}
	puts("]");

	while (fgets(line, sizeof(line), stdin))
		if (*line == 'e')
			print_events();
		else
			run(strtol(line, NULL, 0));
	return 0;
}
