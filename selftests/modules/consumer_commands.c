// SPDX-License-Identifier: GPL-2.0
/*
 * A kernel consumer that knows nothing of rdmafault, and does as tests tell it.
 * Each open of debugfs's "consumer" is a session. A write is a command, and a
 * read from offset 0 its reply. selftests/lib/consumer.py describes them.
 *
 * It posts and polls with interrupts off, and overwrites its work requests and
 * inline data as soon as a post returns.
 */
#include <linux/debugfs.h>
#include <linux/module.h>

#include "consumer.h"

#define CHAIN_MAX 8
#define GRH_LEN 40
#define POISON 0x6b
/* The headers of 6.1 lack these two. */
#define WR_FLUSH 14
#define WR_ATOMIC_WRITE 15

union send_wr {
	struct ib_send_wr send;
	struct ib_rdma_wr rdma;
	struct ib_atomic_wr atomic;
	struct ib_ud_wr ud;
	struct ib_reg_wr reg;
};

struct chain {
	union send_wr sends[CHAIN_MAX];
	struct ib_recv_wr receives[CHAIN_MAX];
	struct ib_sge sges[CHAIN_MAX];
	u8 inline_data[CHAIN_MAX][MESSAGE_SIZE];
};

static u32 slot_offset(u32 id)
{
	return id % SLOTS * SLOT_SIZE;
}

static u32 wr_id_of(const char *op, u32 number)
{
	const char *suffix = strstr(op, "-id");

	/* Another suffix may follow the number. */
	if (suffix && sscanf(suffix, "-id%u", &number) != 1)
		return 0;
	return number;
}

static void on_done(struct ib_cq *cq, struct ib_wc *wc);

/* Return: what the request carries in place of @wr_id. */
static u64 cookie(struct session *session, u32 wr_id)
{
	struct callback *callback = &session->callbacks[wr_id % CALLBACKS];

	if (!session->has_callbacks)
		return wr_id;
	*callback = (struct callback){ { on_done }, wr_id };
	return (uintptr_t)&callback->cqe;
}

static void build_send(struct end *end, struct chain *chain, int i, const char *op)
{
	struct end *server = &end->session->ends[SERVER];
	u32 id = ++end->sends, offset = slot_offset(id);
	union send_wr *wr = &chain->sends[i];
	struct ib_sge *sge = &chain->sges[i];

	memset(end->memory + offset, id, MESSAGE_SIZE);
	*sge = (struct ib_sge){ sg_dma_address(&end->sg) + offset, MESSAGE_SIZE,
				end->pd->local_dma_lkey };
	wr->send = (struct ib_send_wr){
		.wr_id = cookie(end->session, wr_id_of(op, id)),
		.sg_list = sge, .num_sge = 1, .opcode = IB_WR_SEND,
		.send_flags = strstr(op, "unsignalled") ? 0 : IB_SEND_SIGNALED,
	};
	if (strstr(op, "inline")) {
		sge->addr = (uintptr_t)memset(chain->inline_data[i], id, MESSAGE_SIZE);
		wr->send.send_flags |= IB_SEND_INLINE;
	}

	if (str_has_prefix(op, "write") || str_has_prefix(op, "read")) {
		wr->send.opcode = *op == 'w' ? IB_WR_RDMA_WRITE : IB_WR_RDMA_READ;
		wr->rdma.remote_addr = server->mr->iova + offset;
		wr->rdma.rkey = server->mr->rkey;
	} else if (str_has_prefix(op, "flush") || str_has_prefix(op, "atomic_write")) {
		wr->send.opcode = *op == 'f' ? WR_FLUSH : WR_ATOMIC_WRITE;
		wr->rdma.remote_addr = server->mr->iova + offset;
		wr->rdma.rkey = server->mr->rkey;
		sge->length = sizeof(u64);
	} else if (str_has_prefix(op, "atomic")) {
		wr->send.opcode = IB_WR_ATOMIC_FETCH_AND_ADD;
		wr->atomic.remote_addr = server->mr->iova + offset + !!strstr(op, "misaligned");
		wr->atomic.compare_add = id * 0x0101010101010101ULL;
		wr->atomic.rkey = server->mr->rkey;
		sge->length = sizeof(u64);
	} else if (str_has_prefix(op, "reg_mr")) {
		wr->send.opcode = IB_WR_REG_MR;
		wr->send.num_sge = 0;
		wr->reg.mr = end->mr;
		wr->reg.key = end->mr->rkey;
		wr->reg.access = IB_ACCESS_LOCAL_WRITE;
	} else if (str_has_prefix(op, "local_inv")) {
		wr->send.opcode = IB_WR_LOCAL_INV;
		wr->send.num_sge = 0;
		wr->send.ex.invalidate_rkey = end->mr->rkey;
	} else if (end->session->type == IB_QPT_UD) {
		wr->ud.ah = end->session->ah;
		wr->ud.remote_qpn = server->qp->qp_num;
		wr->ud.remote_qkey = QKEY;
	}
	if (strstr(op, "sges")) {
		wr->send.sg_list = chain->sges;
		wr->send.num_sge = CHAIN_MAX;
	}
	if (i)
		chain->sends[i - 1].send.next = &wr->send;
}

static void build_receive(struct end *end, struct chain *chain, int i, const char *op)
{
	u32 id = wr_id_of(op, SLOTS + ++end->receives);

	chain->sges[i] = (struct ib_sge){
		sg_dma_address(&end->sg) + SLOTS * SLOT_SIZE + slot_offset(id), SLOT_SIZE,
		end->pd->local_dma_lkey
	};
	chain->receives[i] = (struct ib_recv_wr){
		.wr_id = cookie(end->session, id), .sg_list = &chain->sges[i], .num_sge = 1
	};
	if (strstr(op, "sges")) {
		chain->receives[i].sg_list = chain->sges;
		chain->receives[i].num_sge = CHAIN_MAX;
	}
	if (i)
		chain->receives[i - 1].next = &chain->receives[i];
}

static int post(struct end *end, char *ops, struct text *reply)
{
	struct chain *chain = kzalloc(sizeof(*chain), GFP_KERNEL);
	bool receiving = str_has_prefix(ops, "recv");
	const struct ib_send_wr *bad_send = NULL;
	const struct ib_recv_wr *bad_recv = NULL;
	unsigned long flags;
	const char *op;
	int i, err;

	if (!chain)
		return -ENOMEM;
	for (i = 0; i < CHAIN_MAX && (op = strsep(&ops, " ")); i++)
		if (receiving)
			build_receive(end, chain, i, op);
		else
			build_send(end, chain, i, op);

	local_irq_save(flags);
	end->elapsed = -ktime_get_ns();
	if (!receiving)
		err = ib_post_send(end->qp, &chain->sends[0].send, &bad_send);
	else if (end->srq)
		err = ib_post_srq_recv(end->srq, chain->receives, &bad_recv);
	else
		err = ib_post_recv(end->qp, chain->receives, &bad_recv);
	end->elapsed += ktime_get_ns();
	local_irq_restore(flags);

	/* By address, so that a pointer to a copy would show. */
	text_add(reply, "%d %td", -err, !err ? -1 : receiving ? bad_recv - chain->receives :
		 (const union send_wr *)bad_send - chain->sends);
	memset(chain, POISON, sizeof(*chain));
	barrier_data(chain);
	kfree(chain);
	return 0;
}

static void report_completion(struct session *session, const struct ib_wc *wc,
			      struct text *reply)
{
	int side = wc->qp == session->ends[SERVER].qp;
	bool received = wc->status == IB_WC_SUCCESS && wc->opcode & IB_WC_RECV;
	const u8 *data = session->ends[side].memory + SLOTS * SLOT_SIZE + slot_offset(wc->wr_id) +
			 (session->type == IB_QPT_UD ? GRH_LEN : 0);

	text_add(reply, "completion %d %llu %d %d %u\n", side, wc->wr_id, wc->status,
		 !received ? -1 : !memchr_inv(data, *data, MESSAGE_SIZE) ? *data : 0,
		 wc->vendor_err);
}

static void on_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct session *session = ((struct end *)cq->cq_context)->session;
	struct ib_wc copy = *wc;
	unsigned long flags;

	copy.wr_id = container_of(wc->wr_cqe, struct callback, cqe)->wr_id;
	spin_lock_irqsave(&session->lock, flags);
	report_completion(session, &copy, &session->events);
	spin_unlock_irqrestore(&session->lock, flags);
}

static void poll_one(struct end *end, struct ib_cq *cq, struct text *reply)
{
	struct ib_wc wc[4];
	int count, i;

	end->elapsed = -ktime_get_ns();
	count = ib_poll_cq(cq, ARRAY_SIZE(wc), wc);
	end->elapsed += ktime_get_ns();
	for (i = 0; i < count; i++)
		report_completion(end->session, &wc[i], reply);
}

void session_poll(struct end *end, struct text *reply)
{
	if (end->session->has_callbacks)
		return;
	poll_one(end, end->cq, reply);
	if (end->recv_cq)
		poll_one(end, end->recv_cq, reply);
}

static int poll(struct session *session, struct text *reply)
{
	unsigned long flags;
	int side;

	spin_lock_irqsave(&session->lock, flags);
	*reply = session->events;
	session->events.len = 0;
	spin_unlock(&session->lock);
	for (side = CLIENT; side <= SERVER && session->ends[side].cq; side++)
		session_poll(&session->ends[side], reply);
	local_irq_restore(flags);
	return 0;
}

/* The reply has the completions that came before the drain returned. */
static int drain(struct end *end, struct text *reply)
{
	ib_drain_qp(end->qp);
	return poll(end->session, reply);
}

/* ULPs such as ib_mad destroy their AHs where they cannot sleep. */
static int destroy_ah(struct session *session)
{
	unsigned long flags;

	local_irq_save(flags);
	rdma_destroy_ah(xchg(&session->ah, NULL), 0);
	local_irq_restore(flags);
	return 0;
}

/*
 * rxe refuses to destroy a QP that is in a multicast group. The group is joined through the
 * driver's op, since ib_core would otherwise refuse first and never call the driver.
 */
static int destroy_in_vain(struct end *end)
{
	union ib_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };
	const struct ib_device_ops *ops = &end->qp->device->ops;
	int err = ops->attach_mcast(end->qp, &group, 0);

	if (err)
		return err;
	err = ib_destroy_qp(end->qp);
	if (err)
		ops->detach_mcast(end->qp, &group, 0);
	else
		end->qp = NULL;
	return err;
}

static int query(struct end *end, struct text *reply)
{
	struct ib_qp_init_attr init;
	struct ib_qp_attr attr;
	int err = ib_query_qp(end->qp, &attr, IB_QP_STATE, &init), id;

	text_add(reply, "%u %d", end->qp->qp_num, err ? -1 : (int)attr.qp_state);
	for (id = 1; id < SLOTS; id++)
		if (!memchr_inv(end->memory + slot_offset(id), id, sizeof(u64)))
			text_add(reply, " %d", id);
	return err == -EOPNOTSUPP ? 0 : err;
}

static int query_path_mtu(struct end *end, struct text *reply)
{
	struct ib_qp_init_attr init;
	struct ib_qp_attr attr = {};
	int err = ib_query_qp(end->qp, &attr, IB_QP_PATH_MTU, &init);

	text_add(reply, "%d", ib_mtu_enum_to_int(attr.path_mtu));
	return err;
}

static int query_port(struct end *end, struct text *reply)
{
	struct ib_port_attr attr = {};
	int err = ib_query_port(end->qp->device, 1, &attr);

	text_add(reply, "%d", attr.state);
	return err;
}

/* @words has the new state, and may go on with the state that the QP is claimed to be in. */
static int modify(struct end *end, char *words)
{
	struct ib_qp_attr attr = {};

	if (kstrtouint(strsep(&words, " "), 0, &attr.qp_state) ||
	    (words && kstrtouint(words, 0, &attr.cur_qp_state)))
		return -EINVAL;
	return ib_modify_qp(end->qp, &attr, IB_QP_STATE | (words ? IB_QP_CUR_STATE : 0));
}

static int arm_cqs(const struct ib_qp *qp)
{
	int err = ib_req_notify_cq(qp->send_cq, IB_CQ_NEXT_COMP);

	if (err || qp->recv_cq == qp->send_cq)
		return err;
	return ib_req_notify_cq(qp->recv_cq, IB_CQ_NEXT_COMP);
}

static int count_notifications(const struct end *end, struct text *reply)
{
	const struct end *owner = end->cq ? end : &end->session->ends[CLIENT];

	text_add(reply, "%d", atomic_read(&owner->notifications));
	return 0;
}

static int open_session(struct session *session, char *words)
{
	const char *client_ip = strsep(&words, " "), *server_ip = strsep(&words, " ");

	if (!words || session->ends[CLIENT].session)
		return -EINVAL;
	session->type = strstr(words, "uc") ? IB_QPT_UC :
			strstr(words, "ud") ? IB_QPT_UD : IB_QPT_RC;
	session->with_srq = strstr(words, "srq");
	session->signals_all = strstr(words, "signal_all");
	session->split_cqs = strstr(words, "split_cqs");
	session->has_callbacks = strstr(words, "callbacks");
	session->polls_on_event = strstr(words, "poll_on_event");
	return session_open(session, client_ip, server_ip);
}

static int run(struct session *session, char *words, struct text *reply)
{
	const char *command = strsep(&words, " "), *side;
	struct end *end;

	if (!strcmp(command, "open"))
		return open_session(session, words);
	side = strsep(&words, " ");
	if (!side || !session->ends[SERVER].mr)
		return -EINVAL;
	end = &session->ends[*side == '1'];

	if (!strcmp(command, "poll"))
		return poll(session, reply);
	if (!strcmp(command, "query"))
		return query(end, reply);
	if (!strcmp(command, "elapsed")) {
		text_add(reply, "%llu", end->elapsed);
		return 0;
	}
	if (!strcmp(command, "post") && words)
		return post(end, words, reply);
	if (!strcmp(command, "modify") && words)
		return modify(end, words);
	if (!strcmp(command, "drain") && session->has_callbacks)
		return drain(end, reply);
	if (!strcmp(command, "path_mtu"))
		return query_path_mtu(end, reply);
	if (!strcmp(command, "port_state"))
		return query_port(end, reply);
	if (!strcmp(command, "notify"))
		return arm_cqs(end->qp);
	if (!strcmp(command, "notified"))
		return count_notifications(end, reply);
	if (!strcmp(command, "destroy_ah") && session->ah)
		return destroy_ah(session);
	if (!strcmp(command, "destroy_in_vain"))
		return destroy_in_vain(end);
	if (!strcmp(command, "dereg") && end == session->ends && end->mr)
		return ib_dereg_mr(xchg(&end->mr, NULL));
	return -EINVAL;
}

static ssize_t consumer_write(struct file *file, const char __user *data, size_t count, loff_t *pos)
{
	struct session *session = file->private_data;
	char *words = memdup_user_nul(data, count);
	int err;

	if (IS_ERR(words))
		return PTR_ERR(words);
	session->reply.len = 0;
	err = run(session, words, &session->reply);
	kfree(words);
	return err ?: count;
}

static ssize_t consumer_read(struct file *file, char __user *data, size_t count, loff_t *pos)
{
	const struct session *session = file->private_data;

	return simple_read_from_buffer(data, count, pos, session->reply.bytes, session->reply.len);
}

static int consumer_open(struct inode *inode, struct file *file)
{
	struct session *session = kzalloc(sizeof(*session), GFP_KERNEL);

	if (!session)
		return -ENOMEM;
	spin_lock_init(&session->lock);
	file->private_data = session;
	return 0;
}

static int consumer_release(struct inode *inode, struct file *file)
{
	session_close(file->private_data);
	kfree(file->private_data);
	return 0;
}

static const struct file_operations consumer_fops = {
	.owner = THIS_MODULE,
	.open = consumer_open,
	.read = consumer_read,
	.write = consumer_write,
	.release = consumer_release,
};

static int __init consumer_init(void)
{
	debugfs_create_file("consumer", 0600, NULL, NULL, &consumer_fops);
	return 0;
}

static void __exit consumer_exit(void)
{
	debugfs_lookup_and_remove("consumer", NULL);
}

module_init(consumer_init);
module_exit(consumer_exit);

MODULE_DESCRIPTION("A scriptable RDMA consumer for rdmafault's tests");
MODULE_LICENSE("GPL");
