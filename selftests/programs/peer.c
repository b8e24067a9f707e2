// SPDX-License-Identifier: GPL-2.0
/*
 * peer [NAME=VALUE]...
 *
 * As traffic, but with one end of each connection, for two machines. It prints a
 * line that describes its ends, and reads the other's. Then each line of input is
 * a number of SENDs, READs and atomics to do on each connection, and it answers
 * with how those went and what has arrived. "depth" receives are posted, once.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "traffic.h"

#define WINDOW 4
#define RECEIVE_FLAG (1UL << 32)

/* Its memory has these, then "depth" slots to receive in. */
enum slot { SLOT_COUNTER, SLOT_READABLE, SLOT_REQUESTS, SLOT_RECEIVES = SLOT_REQUESTS + WINDOW };

struct link {
	struct end end;
	unsigned long remote;
	unsigned int rkey;
	long posted, completed, sends, received, atomics;
};

static struct link *links;
static enum ibv_wc_status status;
static bool intact = true;

static uint64_t *slot(const struct link *link, long index)
{
	return (uint64_t *)(link->end.memory + index * slot_size());
}

static void fill(const struct link *link, long message, uint64_t *words)
{
	long i;

	for (i = 0; i < settings.size / 8; i++)
		words[i] = word_of(link - links, message, i);
}

static void check(const struct link *link, long message, const uint64_t *words)
{
	long i;

	for (i = 0; i < settings.size / 8; i++)
		intact &= words[i] == word_of(link - links, message, i);
}

static void describe(struct link *link)
{
	size_t len = (SLOT_RECEIVES + settings.depth) * slot_size();

	link->end.memory = need(calloc(1, len), "calloc");
	link->end.mr = need(ibv_reg_mr(client.pd, link->end.memory, len, ACCESS), "ibv_reg_mr");
	link->end.qp = create_qp(&client, settings.depth);
	fill(link, -1, slot(link, SLOT_READABLE));
	printf(" %u %u %lu", link->end.qp->qp_num, link->end.mr->rkey, (uintptr_t)link->end.memory);
}

static unsigned long read_number(void)
{
	char word[32];

	if (scanf("%31s", word) != 1)
		exit(0);
	return strtoul(word, NULL, 0);
}

static void connect_link(struct link *link, const union ibv_gid *gid)
{
	long i;

	connect_end(link->end.qp, gid, read_number());
	link->rkey = read_number();
	link->remote = read_number();
	for (i = 0; i < settings.depth; i++) {
		struct ibv_sge sge = {
			(uintptr_t)slot(link, SLOT_RECEIVES + i), slot_size(), link->end.mr->lkey
		};
		struct ibv_recv_wr wr = {
			.wr_id = (link - links) | RECEIVE_FLAG, .sg_list = &sge, .num_sge = 1
		}, *bad;

		if (ibv_post_recv(link->end.qp, &wr, &bad))
			errx(1, "ibv_post_recv");
	}
}

static void post(struct link *link)
{
	uint64_t *local = slot(link, SLOT_REQUESTS + link->posted % WINDOW);
	struct ibv_sge sge = { (uintptr_t)local, settings.size, link->end.mr->lkey };
	struct ibv_send_wr wr = {
		.wr_id = link - links, .sg_list = &sge, .num_sge = 1,
		.opcode = settings.ops[link->posted++ % settings.op_count],
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { link->remote + SLOT_READABLE * slot_size(), link->rkey },
	}, *bad;

	memset(local, 0, settings.size);
	if (wr.opcode == IBV_WR_SEND) {
		fill(link, link->sends++, local);
	} else if (wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		sge.length = sizeof(*local);
		wr.wr.atomic = (typeof(wr.wr.atomic)){ link->remote, 1, 0, link->rkey };
	} else if (wr.opcode != IBV_WR_RDMA_READ) {
		errx(1, "nobody could check a WRITE");
	}
	if (ibv_post_send(link->end.qp, &wr, &bad))
		errx(1, "ibv_post_send");
}

/* Return: whether there was a completion. */
static bool reap(void)
{
	struct ibv_wc wc;
	struct link *link;

	if (ibv_poll_cq(client.cq, 1, &wc) < 1)
		return false;
	link = &links[wc.wr_id & ~RECEIVE_FLAG];
	status = status ?: wc.status;
	if (wc.status)
		return true;
	if (wc.wr_id & RECEIVE_FLAG) {
		check(link, link->received, slot(link, SLOT_RECEIVES + link->received));
		link->received++;
		return true;
	}
	if (wc.opcode == IBV_WC_RDMA_READ)
		check(link, -1, slot(link, SLOT_REQUESTS + link->completed % WINDOW));
	if (wc.opcode == IBV_WC_FETCH_ADD)
		intact &= *slot(link, SLOT_REQUESTS + link->completed % WINDOW) ==
			  (uint64_t)link->atomics++;
	link->completed++;
	return true;
}

static void run(long count)
{
	long end = links->posted + count, received = 0;
	struct link *link;
	bool waiting;

	do {
		waiting = false;
		for (link = links; link < links + settings.qps; link++) {
			while (link->posted < end && link->posted - link->completed < WINDOW)
				post(link);
			waiting |= link->completed < end;
		}
		usleep(2000);
		while (reap())
			;
	} while (waiting && !status);

	for (link = links; link < links + settings.qps; link++)
		received += link->received;
	printf("{\"status\": %d, \"intact\": %s, \"received\": %ld}\n", status,
	       intact ? "true" : "false", received);
}

int main(int argc, char **argv)
{
	union ibv_gid gid;
	size_t i;

	settings.server = settings.client;
	settings.depth = 32;
	parse_settings(argc, argv);
	setvbuf(stdout, NULL, _IOLBF, 0);
	open_hosts();
	links = need(calloc(settings.qps, sizeof(*links)), "calloc");

	for (i = 0; i < sizeof(gid); i++)
		printf(" %u", client.gid.raw[i]);
	for (i = 0; i < (size_t)settings.qps; i++)
		describe(&links[i]);
	putchar('\n');
	for (i = 0; i < sizeof(gid); i++)
		gid.raw[i] = read_number();
	for (i = 0; i < (size_t)settings.qps; i++)
		connect_link(&links[i], &gid);
	for (;;)
		run((long)read_number());
}
