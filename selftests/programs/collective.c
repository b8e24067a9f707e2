// SPDX-License-Identifier: GPL-2.0
/*
 * collective [drain] [NAME=VALUE]...
 *
 * Posts and polls in the pattern of NCCL's net_ib transport, with both ends in one process. The
 * settings are those of traffic.h: the sender is on the "client" device, and the receiver on the
 * "server" device.
 *
 * For each message, the receiver posts a receive that has no SGE, and WRITEs a clear-to-send (CTS)
 * entry into the sender's FIFO. The sender answers with a chain of two requests: an unsignalled
 * WRITE of the data, and a signalled, empty WRITE_WITH_IMM that consumes the receive. Each end has
 * one CQ. A wr_id is the message's slot, so the only signalled CTS, that of slot 0, has the wr_id
 * of a receive on the same CQ.
 *
 * Unlike NCCL, it moves in steps of SLOTS messages, and posts a whole step before it polls. So the
 * same requests are in flight whenever a given request fails, and two runs can be compared.
 *
 * The first error completion ends the program with status 1. With "drain", it first prints all the
 * later completions and the states of the QPs.
 */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "traffic.h"

#define SLOTS 4
#define STEPS 5
#define MESSAGE_LEN 512
#define POLL_BATCH 4
#define IDLE_US 2000
/* Silence is counted in sleeps, not in time, so that a stalled machine does not cut it short. */
#define QUIET_SLEEPS 100

struct cts {
	uint64_t addr;
	uint32_t rkey;
	uint32_t message;	/* counts from 1 */
};

struct rank {
	const char *name;
	const struct host *host;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	int pending;		/* the successful completions that are still to come */
	struct {
		struct cts fifo[SLOTS];
		char data[SLOTS][MESSAGE_LEN];
	} memory;
};

static struct rank sender = { "sender", &client }, receiver = { "receiver", &server };
static bool drain, failed;

static void *log_events(void *arg)
{
	const struct rank *rank = arg;
	struct ibv_async_event event;

	while (!ibv_get_async_event(rank->host->context, &event)) {
		printf("%s: event: %s\n", rank->name, ibv_event_type_str(event.event_type));
		ibv_ack_async_event(&event);
	}
	return NULL;
}

static void open_rank(struct rank *rank)
{
	pthread_t thread;

	rank->mr = need(ibv_reg_mr(rank->host->pd, &rank->memory, sizeof(rank->memory), ACCESS),
			"ibv_reg_mr");
	rank->qp = create_qp(rank->host, settings.depth);
	if (pthread_create(&thread, NULL, log_events, rank))
		errx(2, "cannot start a thread");
}

static void post_send(const struct rank *rank, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;
	int error = ibv_post_send(rank->qp, wr, &bad);

	if (error)
		errx(2, "%s: ibv_post_send: %s", rank->name, strerror(error));
}

static void post_receive(int slot)
{
	struct ibv_recv_wr wr = { .wr_id = slot }, *bad;
	int error = ibv_post_recv(receiver.qp, &wr, &bad);

	if (error)
		errx(2, "ibv_post_recv: %s", strerror(error));
	receiver.pending++;
}

static void post_cts(int slot, uint32_t message)
{
	struct cts *cts = &receiver.memory.fifo[slot];
	struct ibv_sge sge = { (uintptr_t)cts, sizeof(*cts), receiver.mr->lkey };
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_RDMA_WRITE, .sg_list = &sge, .num_sge = 1,
		.send_flags = slot ? 0 : IBV_SEND_SIGNALED,
		.wr.rdma = { (uintptr_t)&sender.memory.fifo[slot], sender.mr->rkey },
	};

	*cts = (struct cts){ (uintptr_t)receiver.memory.data[slot], receiver.mr->rkey, message };
	post_send(&receiver, &wr);
	receiver.pending += !slot;
}

static void post_data(int slot)
{
	const struct cts *cts = &sender.memory.fifo[slot];
	struct ibv_sge sge = { (uintptr_t)sender.memory.data[slot], MESSAGE_LEN, sender.mr->lkey };
	struct ibv_send_wr notice = {
		.wr_id = slot, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
		.send_flags = IBV_SEND_SIGNALED, .imm_data = htobe32(MESSAGE_LEN),
		.wr.rdma.rkey = cts->rkey,
	};
	struct ibv_send_wr data = {
		.wr_id = slot, .next = &notice, .opcode = IBV_WR_RDMA_WRITE,
		.sg_list = &sge, .num_sge = 1, .wr.rdma = { cts->addr, cts->rkey },
	};

	memset(sender.memory.data[slot], (int)cts->message, MESSAGE_LEN);
	post_send(&sender, &data);
	sender.pending++;
}

static void complete(struct rank *rank, const struct ibv_wc *wc)
{
	if (wc->status && !failed) {
		failed = true;
		fprintf(stderr, "%s: completion with status %d (%s), opcode %d, vendor_err %u\n",
			rank->name, wc->status, ibv_wc_status_str(wc->status), wc->opcode,
			wc->vendor_err);
		if (!drain)
			exit(1);
	}
	if (drain)
		printf("%s: completion: wr_id %d status %d opcode %d vendor_err %u\n", rank->name,
		       (int)wc->wr_id, wc->status, wc->opcode, wc->vendor_err);
	rank->pending -= !wc->status;
}

static int poll_rank(struct rank *rank)
{
	struct ibv_wc wcs[POLL_BATCH];
	int count = ibv_poll_cq(rank->host->cq, POLL_BATCH, wcs), i;

	if (count < 0)
		errx(2, "%s: ibv_poll_cq failed", rank->name);
	for (i = 0; i < count; i++)
		complete(rank, &wcs[i]);
	return count;
}

/* Return: whether there was a completion. */
static bool progress(void)
{
	if (poll_rank(&sender) + poll_rank(&receiver))
		return true;
	usleep(IDLE_US);
	return false;
}

static bool cts_has_arrived(int slot, uint32_t message)
{
	return __atomic_load_n(&sender.memory.fifo[slot].message, __ATOMIC_ACQUIRE) == message;
}

static void step(uint32_t first)
{
	int slot;

	/* rxe does not flush a receive that an application posts after its QP has failed. */
	for (slot = 0; slot < SLOTS; slot++)
		post_receive(slot);
	for (slot = 0; slot < SLOTS; slot++)
		post_cts(slot, first + slot);
	while (!failed && !cts_has_arrived(SLOTS - 1, first + SLOTS - 1))
		progress();
	for (slot = 0; !failed && slot < SLOTS; slot++)
		post_data(slot);
	while (!failed && (sender.pending || receiver.pending))
		progress();
	if (!failed && memcmp(sender.memory.data, receiver.memory.data, sizeof(sender.memory.data)))
		errx(2, "the data of messages %u to %u is wrong", first, first + SLOTS - 1);
}

static void print_state(const struct rank *rank)
{
	/* The query overwrites the field. */
	enum ibv_qp_state field = rank->qp->state;
	struct ibv_qp_init_attr init;
	struct ibv_port_attr port;
	struct ibv_qp_attr attr;
	int slot;

	if (ibv_query_qp(rank->qp, &attr, IBV_QP_STATE, &init) ||
	    ibv_query_port(rank->host->context, 1, &port))
		errx(2, "%s: a query failed", rank->name);
	printf("%s: state: ibv_qp.state %d, queried %d\n", rank->name, field, attr.qp_state);
	printf("%s: port: %s\n", rank->name, ibv_port_state_str(port.state));
	/* These are the numbers of the last messages in each slot, and show which WRITEs ran. */
	for (slot = 0; slot < SLOTS; slot++)
		printf("%s: memory: cts %u data %d\n", rank->name, rank->memory.fifo[slot].message,
		       rank->memory.data[slot][0]);
}

int main(int argc, char **argv)
{
	int i;

	drain = argc > 1 && !strcmp(argv[1], "drain");
	/* These are NCCL's defaults. */
	settings.timeout = 20;
	settings.retry_cnt = 7;
	settings.rnr_retry = 7;
	settings.min_rnr_timer = 12;
	parse_settings(argc - drain, argv + drain);
	settings.depth = 2 * SLOTS;
	setlinebuf(stdout);

	open_hosts();
	open_rank(&sender);
	open_rank(&receiver);
	connect_end(sender.qp, &server.gid, receiver.qp->qp_num);
	connect_end(receiver.qp, &client.gid, sender.qp->qp_num);
	for (i = 0; !failed && i < STEPS; i++)
		step(1 + i * SLOTS);
	if (drain) {
		for (i = 0; i < QUIET_SLEEPS;)
			i = progress() ? 0 : i + 1;
		print_state(&sender);
		print_state(&receiver);
	}
	return failed;
}
