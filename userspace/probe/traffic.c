// SPDX-License-Identifier: GPL-2.0
/* The work of the two ends, once each has opened its device. */
#include <poll.h>
#include <unistd.h>

#include "probe.h"
#include "util/clock.h"

#define POLL_INTERVAL_MS 1

/* The near end sends one of these bytes. The far end does as told, and then answers with a byte. */
enum far_command {
	FAR_BE_READY = 'c',
	FAR_POST_RECEIVE = 'r',
	FAR_POST_SEND = 's',
	FAR_FALL_SILENT = 'e',
	FAR_SHOW_SCRATCH = 'b',	/* The buffer follows the answer. */
};

static u64 started;

/* No byte is 0, so a payload that never arrived differs from a damaged one. */
static u8 pattern(enum request request, size_t offset)
{
	return 1 + (61 * request + offset) % 255;
}

static void fill_slot(enum request request)
{
	size_t i;

	for (i = 0; i < MESSAGE_SIZE; i++)
		end.scratch->slots[request][i] = pattern(request, i);
}

static enum payload inspect_slot(const struct scratch *scratch, enum request request)
{
	size_t zeros = 0, right = 0, i;

	for (i = 0; i < MESSAGE_SIZE; i++) {
		zeros += !scratch->slots[request][i];
		right += scratch->slots[request][i] == pattern(request, i);
	}
	return right == MESSAGE_SIZE ? PAYLOAD_INTACT :
	       zeros == MESSAGE_SIZE ? PAYLOAD_ABSENT : PAYLOAD_DAMAGED;
}

static struct ibv_sge sge_of(int slot)
{
	return (struct ibv_sge){ (uintptr_t)end.scratch->slots[slot], MESSAGE_SIZE, end.mr->lkey };
}

/* A request's wr_id is its slot. */
static void build_send(struct ibv_send_wr *wr, struct ibv_sge *sge, int slot,
		       enum ibv_wr_opcode opcode)
{
	*sge = sge_of(slot);
	*wr = (struct ibv_send_wr){
		.wr_id = slot, .sg_list = sge, .num_sge = 1, .opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { end.remote_addr + (u64)slot * MESSAGE_SIZE, end.remote_key },
	};
}

static int post_one(int slot, enum ibv_wr_opcode opcode, unsigned int flags)
{
	struct ibv_send_wr wr, *bad;
	struct ibv_sge sge;

	build_send(&wr, &sge, slot, opcode);
	wr.send_flags = flags;
	enter("ibv_post_send");
	return ibv_post_send(end.qp, &wr, &bad);
}

int post_spare_write(unsigned int flags)
{
	return post_one(SLOT_SPARE, IBV_WR_RDMA_WRITE, flags);
}

int post_receive(void)
{
	int slot = job->is_far ? REQ_SEND : REQ_RECV;
	struct ibv_sge sge = sge_of(slot);
	struct ibv_recv_wr wr = { .wr_id = slot, .sg_list = &sge, .num_sge = 1 }, *bad;

	enter("ibv_post_recv");
	return ibv_post_recv(end.qp, &wr, &bad);
}

/*
 * One chain is in the queue before its first request can fail the QP. Providers differ in what
 * they do with a later post. The READ is last, because on iWARP only its completion shows that
 * the others have arrived.
 */
static void post_chain(void)
{
	struct ibv_send_wr wrs[REQ_RECV], *bad;
	struct ibv_sge sges[REQ_RECV];

	build_send(&wrs[REQ_SEND], &sges[REQ_SEND], REQ_SEND, IBV_WR_SEND);
	build_send(&wrs[REQ_WRITE], &sges[REQ_WRITE], REQ_WRITE, IBV_WR_RDMA_WRITE);
	build_send(&wrs[REQ_READ], &sges[REQ_READ], REQ_READ, IBV_WR_RDMA_READ);
	wrs[REQ_SEND].next = &wrs[REQ_WRITE];
	wrs[REQ_WRITE].next = &wrs[REQ_READ];
	CALL(ibv_post_send, end.qp, wrs, &bad);
}

static void command_far(enum far_command command)
{
	char byte = command;

	send_to_other(&byte, 1);
	receive_from_other(&byte, 1);
}

static void record_completion(const struct ibv_wc *wc)
{
	struct probe_result *result = &job->result;
	struct probe_completion *record = wc->wr_id < REQUESTS ? &result->completions[wc->wr_id] :
					  wc->wr_id == SLOT_SPARE ? &result->warm_up : NULL;
	static u32 position;

	if (!record || record->position) {
		result->stray_completions++;
		return;
	}
	/* Some providers leave vendor_err unset in a successful completion. */
	*record = (struct probe_completion){
		++position, wc->status, wc->status ? wc->vendor_err : 0, monotonic_ns() - started
	};
}

static void collect(void)
{
	struct ibv_async_event event;
	struct ibv_wc wc = {};
	int count;

	enter("ibv_poll_cq");
	while ((count = ibv_poll_cq(end.cq, 1, &wc)) > 0)
		record_completion(&wc);
	if (count < 0)
		give_up(EIO);
	enter("ibv_get_async_event");
	while (!ibv_get_async_event(end.context, &event)) {
		if (event.event_type < 32)
			job->result.events |= BIT(event.event_type);
		ibv_ack_async_event(&event);
	}
}

static void collect_until(bool (*is_done)(void))
{
	struct pollfd events = { end.context->async_fd, POLLIN };
	bool late;

	/* The clock is read first, so a process that was suspended still polls once more. */
	do {
		late = monotonic_ns() - started > job->plan.wait_ns;
		collect();
	} while (!is_done() && !late && poll(&events, 1, POLL_INTERVAL_MS) >= 0);
}

static bool has_warmed_up(void)
{
	return job->result.warm_up.position;
}

static bool has_seen_all(void)
{
	const struct probe_completion *completions = job->result.completions;
	bool awaits_receive = job->plan.awaits_flush || job->plan.traffic == TRAFFIC_IN;
	int i;

	for (i = 0; i < plan_sends(&job->plan); i++) {
		if (!completions[i].position)
			return false;
		awaits_receive |= job->plan.traffic == TRAFFIC_OUT && completions[i].status;
	}
	return (!awaits_receive || completions[REQ_RECV].position) &&
	       !(job->plan.awaited_events & ~job->result.events);
}

/* This also lets an iWARP responder send, which it may not do before the initiator has. */
static void warm_up(void)
{
	started = monotonic_ns();
	check_status(post_spare_write(IBV_SEND_SIGNALED));
	job->result.warming_up = true;
	collect_until(has_warmed_up);
	if (!has_warmed_up() || job->result.warm_up.status != IBV_WC_SUCCESS)
		give_up(EIO);
	job->result.warming_up = false;
}

static void prepare_near(void)
{
	const struct probe_plan *plan = &job->plan;

	fill_slot(REQ_SEND);
	fill_slot(REQ_WRITE);
	if (plan->arms_before_connect)
		checkpoint();
	connect_ends();
	command_far(plan->far_has_no_receive ? FAR_BE_READY : FAR_POST_RECEIVE);
	if (plan->traffic != TRAFFIC_IN)
		check_status(post_receive());
	if (!plan->arms_before_connect)
		warm_up();
	if (*plan->verb)
		job->result.verb_error_before = try_verb(plan->verb);
	if (plan->far_is_silent)
		command_far(FAR_FALL_SILENT);
	if (!plan->arms_before_connect)
		checkpoint();
}

static void inspect_payloads(void)
{
	enum payload *payloads = job->result.payloads;
	struct scratch far;

	command_far(FAR_SHOW_SCRATCH);
	receive_from_other(&far, sizeof(far));
	payloads[REQ_SEND] = inspect_slot(&far, REQ_SEND);
	payloads[REQ_WRITE] = inspect_slot(&far, REQ_WRITE);
	payloads[REQ_READ] = inspect_slot(end.scratch, REQ_READ);
	payloads[REQ_RECV] = inspect_slot(end.scratch, REQ_RECV);
}

void run_near(void)
{
	struct ibv_port_attr port;

	prepare_near();
	started = monotonic_ns();
	if (job->plan.traffic == TRAFFIC_OUT) {
		post_chain();
	} else if (job->plan.traffic == TRAFFIC_SEND) {
		check_status(post_one(REQ_SEND, IBV_WR_SEND, IBV_SEND_SIGNALED));
	} else if (job->plan.traffic == TRAFFIC_IN) {
		check_status(post_receive());
		command_far(FAR_POST_SEND);
	}
	collect_until(has_seen_all);
	inspect_payloads();
	/* A completion that should not exist has had a little time to come. */
	collect();
	CALL(ibv_query_port, end.context, job->port.port, &port);
	job->result.port_is_down = port.state == IBV_PORT_DOWN;
	if (*job->plan.verb)
		job->result.verb_error = try_verb(job->plan.verb);
	checkpoint();

	/* A fault must leave a QP that can be destroyed. */
	CALL(ibv_destroy_qp, end.qp);
	job->result.finished = true;
}

void run_far(void)
{
	struct ibv_qp_attr error = { .qp_state = IBV_QPS_ERR };
	char command;

	fill_slot(REQ_READ);
	fill_slot(REQ_RECV);
	connect_ends();
	for (;;) {
		receive_from_other(&command, 1);
		if (command == FAR_POST_RECEIVE)
			check_status(post_receive());
		else if (command == FAR_POST_SEND)
			check_status(post_one(REQ_RECV, IBV_WR_SEND, 0));
		else if (command == FAR_FALL_SILENT)
			CALL(ibv_modify_qp, end.qp, &error, IBV_QP_STATE);
		else if (command != FAR_BE_READY && command != FAR_SHOW_SCRATCH)
			give_up(EPROTO);
		send_to_other(&command, 1);
		if (command == FAR_SHOW_SCRATCH)
			send_to_other(end.scratch, sizeof(*end.scratch));
	}
}
