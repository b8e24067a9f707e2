// SPDX-License-Identifier: GPL-2.0
/*
 * modules/consumer as a program, which knows nothing of rdmafault either. A line of
 * input is a command. Its reply is followed by a line with "=" and an errno.
 * selftests/lib/consumer.py describes them.
 *
 * It overwrites its work requests and inline data as soon as a post returns.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "consumer.h"

#define CHAIN_MAX 8
#define GRH_LEN 40
/* The headers of Debian 12 lack this opcode. */
#define WR_FLUSH 14
#define WR_ATOMIC_WRITE 15

struct chain {
	struct ibv_send_wr sends[CHAIN_MAX];
	struct ibv_recv_wr receives[CHAIN_MAX];
	struct ibv_sge sges[CHAIN_MAX];
	uint8_t inline_data[CHAIN_MAX][MESSAGE_SIZE];
};

static struct session *session;

static bool starts(const char *word, const char *prefix)
{
	return !strncmp(word, prefix, strlen(prefix));
}

static uint8_t *slot(struct end *end, uint64_t id, bool receive)
{
	return end->memory + (receive * SLOTS + id % SLOTS) * SLOT_SIZE;
}

static bool is_all(const uint8_t *data, uint8_t byte, size_t len)
{
	return *data == byte && !memcmp(data, data + 1, len - 1);
}

static uint32_t wr_id_of(const char *op, uint32_t number)
{
	const char *suffix = strstr(op, "-id");

	return suffix ? strtoul(suffix + strlen("-id"), NULL, 10) : number;
}

/* A program has no REG_MR request; binding a window is the like of it. */
static void build_send(struct end *end, struct chain *chain, int i, const char *op)
{
	struct end *server = &session->ends[SERVER];
	uint32_t id = ++end->sends;
	uintptr_t remote = (uintptr_t)slot(server, id, false);
	struct ibv_send_wr *wr = &chain->sends[i];
	struct ibv_sge *sge = &chain->sges[i];

	*sge = (struct ibv_sge){ (uintptr_t)memset(slot(end, id, false), id, MESSAGE_SIZE),
				 MESSAGE_SIZE, end->mr->lkey };
	*wr = (struct ibv_send_wr){
		.wr_id = wr_id_of(op, id), .sg_list = sge, .num_sge = 1, .opcode = IBV_WR_SEND,
		.send_flags = strstr(op, "unsignalled") ? 0 : IBV_SEND_SIGNALED,
	};
	if (strstr(op, "inline")) {
		sge->addr = (uintptr_t)memset(chain->inline_data[i], id, MESSAGE_SIZE);
		wr->send_flags |= IBV_SEND_INLINE;
	}

	if (starts(op, "write") || starts(op, "read")) {
		wr->opcode = *op == 'w' ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
		wr->wr.rdma = (typeof(wr->wr.rdma)){ remote, server->mr->rkey };
	} else if (starts(op, "flush") || starts(op, "atomic_write")) {
		wr->opcode = *op == 'f' ? WR_FLUSH : WR_ATOMIC_WRITE;
		wr->wr.rdma = (typeof(wr->wr.rdma)){ remote, server->mr->rkey };
		sge->length = sizeof(uint64_t);
	} else if (starts(op, "atomic")) {
		remote += !!strstr(op, "misaligned");
		wr->opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
		wr->wr.atomic = (typeof(wr->wr.atomic)){ remote, id * 0x0101010101010101ULL, 0,
							 server->mr->rkey };
		sge->length = sizeof(uint64_t);
	} else if (starts(op, "reg_mr")) {
		end->mw_rkey = ibv_inc_rkey(end->mw->rkey);
		wr->opcode = IBV_WR_BIND_MW;
		wr->num_sge = 0;
		wr->bind_mw = (typeof(wr->bind_mw)){ end->mw, end->mw_rkey, {
			end->mr, (uintptr_t)end->memory, SLOT_SIZE, IBV_ACCESS_REMOTE_READ } };
	} else if (starts(op, "local_inv")) {
		wr->opcode = IBV_WR_LOCAL_INV;
		wr->num_sge = 0;
		wr->invalidate_rkey = end->mw_rkey;
	} else if (session->type == IBV_QPT_UD) {
		wr->wr.ud = (typeof(wr->wr.ud)){ session->ah, server->qp->qp_num, QKEY };
	}
	if (strstr(op, "sges")) {
		wr->sg_list = chain->sges;
		wr->num_sge = CHAIN_MAX;
	}
	if (i)
		chain->sends[i - 1].next = wr;
}

static void build_receive(struct end *end, struct chain *chain, int i, const char *op)
{
	uint32_t id = wr_id_of(op, SLOTS + ++end->receives);

	chain->sges[i] = (struct ibv_sge){ (uintptr_t)slot(end, id, true), SLOT_SIZE,
					   end->mr->lkey };
	chain->receives[i] = (struct ibv_recv_wr){ id, NULL, &chain->sges[i], 1 };
	if (strstr(op, "sges"))
		chain->receives[i] = (struct ibv_recv_wr){ id, NULL, chain->sges, CHAIN_MAX };
	if (i)
		chain->receives[i - 1].next = &chain->receives[i];
}

static void post(struct end *end, char *ops)
{
	bool receiving = starts(ops, "recv");
	struct ibv_send_wr *bad_send = NULL;
	struct ibv_recv_wr *bad_recv = NULL;
	struct chain chain = {};
	const char *op;
	int i, err;

	for (i = 0; i < CHAIN_MAX && (op = strsep(&ops, " ")); i++)
		if (receiving)
			build_receive(end, &chain, i, op);
		else
			build_send(end, &chain, i, op);
	if (!receiving)
		err = post_chain(session, end, chain.sends, &bad_send);
	else if (end->srq)
		err = ibv_post_srq_recv(end->srq, chain.receives, &bad_recv);
	else
		err = ibv_post_recv(end->qp, chain.receives, &bad_recv);

	/* By address, so that a pointer to a copy would show. */
	printf("%d %td", abs(err), !err ? -1 : receiving ? bad_recv - chain.receives :
							   bad_send - chain.sends);
	explicit_bzero(&chain, sizeof(chain));
}

static void build_batch(struct end *end, char *ops)
{
	struct chain chain = {};
	const char *op;
	int i;

	for (i = 0; i < CHAIN_MAX && (op = strsep(&ops, " ")); i++)
		build_send(end, &chain, i, op);
	add_to_batch(end, i ? chain.sends : NULL);
	explicit_bzero(&chain, sizeof(chain));
}

static bool report_event(struct ibv_context *context)
{
	struct ibv_async_event event;
	int side;

	if (ibv_get_async_event(context, &event))
		return false;
	for (side = CLIENT; side <= SERVER; side++) {
		const struct end *end = &session->ends[side];
		const void *element = event.element.qp;
		bool of_link = (event.event_type >= IBV_EVENT_DEVICE_FATAL &&
				event.event_type <= IBV_EVENT_SM_CHANGE) ||
			       event.event_type >= IBV_EVENT_CLIENT_REREGISTER;

		if (of_link ? end->context == context :
			      element == end->qp || element == end->cq || element == end->srq)
			printf("event %d %d\n", side, event.event_type);
	}
	ibv_ack_async_event(&event);
	return true;
}

static void report_completion(const struct ibv_wc *wc, const struct ibv_cq *cq)
{
	struct end *server = &session->ends[SERVER];
	int side = wc->qp_num == server->qp->qp_num && cq->context == server->context;
	bool received = wc->status == IBV_WC_SUCCESS && wc->opcode & IBV_WC_RECV;
	const uint8_t *data = slot(&session->ends[side], wc->wr_id, true) +
			      (session->type == IBV_QPT_UD ? GRH_LEN : 0);

	printf("completion %d %lu %d %d %u\n", side, wc->wr_id, wc->status,
	       !received ? -1 : is_all(data, *data, MESSAGE_SIZE) ? *data : 0, wc->vendor_err);
}

static void poll_one(struct ibv_cq *cq)
{
	struct ibv_wc wc[4];
	int count = poll_some(session, cq, 4, wc), i;

	for (i = 0; i < count; i++)
		report_completion(&wc[i], cq);
}

static void poll_all(void)
{
	struct end *end;

	for (end = session->ends; end <= &session->ends[SERVER] && end->cq; end++) {
		while (report_event(end->context))
			;
		poll_one(end->cq);
		if (end->recv_cq)
			poll_one(end->recv_cq);
	}
}

static int query(struct end *end)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	int err = ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &init), id;

	printf("%u %d", end->qp->qp_num, err ? -1 : (int)attr.qp_state);
	for (id = 1; id < SLOTS; id++)
		if (is_all(slot(end, id, false), id, sizeof(uint64_t)))
			printf(" %d", id);
	return err == EOPNOTSUPP ? 0 : err;
}

/* The mask leaves out the state, so that libibverbs does not update ibv_qp.state. */
static int query_path_mtu(struct end *end)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr = {};
	int err = ibv_query_qp(end->qp, &attr, IBV_QP_PATH_MTU, &init);

	printf("%d", 128 << attr.path_mtu);
	return err;
}

static int query_port(struct end *end)
{
	struct ibv_port_attr attr = {};
	int err = ibv_query_port(end->context, 1, &attr);

	printf("%d", attr.state);
	return err;
}

/* @words has the new state, and may go on with the state that the QP is claimed to be in. */
static int modify(struct end *end, char *words)
{
	struct ibv_qp_attr attr = { .qp_state = strtol(strsep(&words, " "), NULL, 0) };

	if (words)
		attr.cur_qp_state = strtol(words, NULL, 0);
	return ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | (words ? IBV_QP_CUR_STATE : 0));
}

static int arm_cqs(const struct ibv_qp *qp)
{
	int err = ibv_req_notify_cq(qp->send_cq, 0);

	return err || qp->recv_cq == qp->send_cq ? err : ibv_req_notify_cq(qp->recv_cq, 0);
}

static int count_notifications(struct end *end)
{
	struct end *owner = end->cq ? end : &session->ends[CLIENT];
	struct pollfd channel = { .fd = owner->channel->fd, .events = POLLIN };
	struct ibv_cq *cq;
	void *unused;

	while (poll(&channel, 1, 0) > 0) {
		if (ibv_get_cq_event(owner->channel, &cq, &unused))
			return errno;
		ibv_ack_cq_events(cq, 1);
		owner->notifications++;
	}
	printf("%u", owner->notifications);
	return 0;
}

/* Makes no call of the verbs until that has come: a completion, or an event in either way. */
static int sleep_on(struct end *end, const char *what)
{
	struct pollfd events = { .fd = end->context->async_fd, .events = POLLIN };
	struct ibv_cq *cq;
	void *unused;

	if (!strcmp(what, "descriptor"))
		return poll(&events, 1, -1) < 0 ? errno : 0;
	if (!strcmp(what, "call")) {
		fcntl(events.fd, F_SETFL, 0);
		return report_event(end->context) && !fcntl(events.fd, F_SETFL, O_NONBLOCK) ? 0 :
		       errno;
	}
	if (ibv_get_cq_event(end->channel, &cq, &unused))
		return errno;
	ibv_ack_cq_events(cq, 1);
	return 0;
}

/* The child takes the commands, for a session of its own, until it is told to exit. */
static int fork_and_wait(void)
{
	pid_t child = fork();
	int status;

	if (!child) {
		static struct session own;

		session = &own;
		return 0;
	}
	return waitpid(child, &status, 0) < 0 || status ? ECHILD : 0;
}

/* A QP that is in a multicast group cannot be destroyed. */
static int destroy_in_vain(struct end *end)
{
	union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };
	int err = ibv_attach_mcast(end->qp, &group, 0) ?: ibv_destroy_qp(end->qp);

	if (err)
		ibv_detach_mcast(end->qp, &group, 0);
	else
		end->qp = NULL;
	return err;
}

static int open_session(char *words)
{
	const char *client_ip = strsep(&words, " "), *server_ip = strsep(&words, " ");

	session->type = strstr(words, "uc") ? IBV_QPT_UC :
			strstr(words, "ud") ? IBV_QPT_UD : IBV_QPT_RC;
	session->with_srq = strstr(words, "srq");
	session->signals_all = strstr(words, "signal_all");
	session->split_cqs = strstr(words, "split_cqs");
	session->ends_polls = strstr(words, "ends_polls");
	session->direct = strstr(words, "direct");
	session->by_handle = strstr(words, "by_handle");
	session->extended = strstr(words, "extended");
	return session_open(session, client_ip, server_ip);
}

static int run(const char *command, char *words)
{
	struct end *end;
	int err = 0;

	if (!strcmp(command, "open"))
		return open_session(words);
	if (!strcmp(command, "fork"))
		return fork_and_wait();
	end = &session->ends[*strsep(&words, " ") == '1'];

	if (!strcmp(command, "poll")) {
		poll_all();
	} else if (!strcmp(command, "post")) {
		post(end, words);
	} else if (!strcmp(command, "build")) {
		build_batch(end, words);
	} else if (!strcmp(command, "complete") || !strcmp(command, "abort")) {
		err = end_batch(end, *command == 'a');
	} else if (!strcmp(command, "use")) {
		err = direct_use(session, end, words);
	} else if (!strcmp(command, "register")) {
		err = direct_register(session, end, words);
	} else if (!strcmp(command, "query")) {
		err = query(end);
	} else if (!strcmp(command, "modify")) {
		err = modify(end, words);
	} else if (!strcmp(command, "own_state")) {
		printf("%d", end->qp->state);
	} else if (!strcmp(command, "path_mtu")) {
		err = query_path_mtu(end);
	} else if (!strcmp(command, "port_state")) {
		err = query_port(end);
	} else if (!strcmp(command, "notify")) {
		err = arm_cqs(end->qp);
	} else if (!strcmp(command, "notified")) {
		err = count_notifications(end);
	} else if (!strcmp(command, "sleep")) {
		err = sleep_on(end, words);
	} else if (!strcmp(command, "destroy_ah")) {
		err = ibv_destroy_ah(session->ah);
		session->ah = NULL;
	} else if (!strcmp(command, "destroy_in_vain")) {
		err = destroy_in_vain(end);
	} else if (!strcmp(command, "race")) {
		race(session, strtol(words, NULL, 0));
	} else if (!strcmp(command, "spin")) {
		spin(session, words);
	} else if (!strcmp(command, "cancel")) {
		err = post_while_cancelled(session);
	} else if (!strcmp(command, "crash")) {
		err = exit_within_post(session, strtol(words, NULL, 0));
	} else {
		err = EINVAL;
	}
	return err;
}

int main(void)
{
	static struct session first;
	char line[256];

	session = &first;
	/* A child must find the input that its parent has not used. */
	setvbuf(stdin, NULL, _IONBF, 0);
	while (fgets(line, sizeof(line), stdin) && !starts(line, "exit")) {
		char *rest = line, *words = strsep(&rest, "\n");
		const char *command = strsep(&words, " ");

		printf("\n= %d\n", run(command, words));
		fflush(stdout);
	}
	session_close(session);
	return 0;
}
