// SPDX-License-Identifier: GPL-2.0
/*
 * The ibv_wr_*() API. Only wr_start is always replaced. It installs our builders when it finds the
 * QP intercepted, and takes them out when it no longer does. They only record each request. At
 * ibv_wr_complete(), the engine takes the requests, or else the calls are replayed to the provider.
 *
 * The provider cannot get the calls at once, because the wr_abort of bnxt_re and ionic does not
 * undo them. SPDK also keeps a batch open while it does other work, so an open batch must hold no
 * lock that the release of held requests or another verb needs.
 */
#include <sched.h>

#include "post.h"

#define BUILDERS(each) do { \
	each(wr_atomic_cmp_swp); each(wr_atomic_fetch_add); each(wr_bind_mw); each(wr_local_inv); \
	each(wr_rdma_read); each(wr_rdma_write); each(wr_rdma_write_imm); each(wr_send); \
	each(wr_send_imm); each(wr_send_inv); each(wr_set_ud_addr); each(wr_set_inline_data); \
	each(wr_set_inline_data_list); each(wr_set_sge); each(wr_set_sge_list); \
	each(wr_abort); each(wr_complete); \
} while (0)

bool batch_supports(u64 send_ops)
{
	return send_ops < IBV_QP_EX_WITH_TSO;
}

static __always_inline void replay_builder(const struct ibv_qp_ex *real, struct ibv_qp_ex *ibv,
					   const struct ibv_send_wr *wr)
{
	switch (wr->opcode) {
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		return real->wr_atomic_cmp_swp(ibv, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
					       wr->wr.atomic.compare_add, wr->wr.atomic.swap);
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return real->wr_atomic_fetch_add(ibv, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
						 wr->wr.atomic.compare_add);
	case IBV_WR_BIND_MW:
		return real->wr_bind_mw(ibv, wr->bind_mw.mw, wr->bind_mw.rkey,
					&wr->bind_mw.bind_info);
	case IBV_WR_LOCAL_INV:
		return real->wr_local_inv(ibv, wr->invalidate_rkey);
	case IBV_WR_RDMA_READ:
		return real->wr_rdma_read(ibv, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	case IBV_WR_RDMA_WRITE:
		return real->wr_rdma_write(ibv, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return real->wr_rdma_write_imm(ibv, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr,
					       wr->imm_data);
	case IBV_WR_SEND_WITH_IMM:
		return real->wr_send_imm(ibv, wr->imm_data);
	case IBV_WR_SEND_WITH_INV:
		return real->wr_send_inv(ibv, wr->invalidate_rkey);
	case IBV_WR_SEND:
		return real->wr_send(ibv);
	default:
		__builtin_unreachable();
	}
}

static __always_inline void replay_setters(const struct ibv_qp_ex *real, struct ibv_qp_ex *ibv,
					   const struct recorded_wr *request)
{
	const struct ibv_send_wr *wr = &request->wr;
	const struct ibv_sge *sge = &request->sge;

	if (unlikely(request->has_ud_addr))
		real->wr_set_ud_addr(ibv, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
				     wr->wr.ud.remote_qkey);
	if (likely(request->setter == SET_SGE))
		real->wr_set_sge(ibv, sge->lkey, sge->addr, sge->length);
	else if (request->setter == SET_INLINE_DATA)
		real->wr_set_inline_data(ibv, request->buffer, sge->length);
	else if (request->setter == SET_SGE_LIST)
		real->wr_set_sge_list(ibv, wr->num_sge, request->buffer);
	else if (request->setter == SET_INLINE_DATA_LIST)
		real->wr_set_inline_data_list(ibv, 1, &(struct ibv_data_buf){
			request->buffer, sge->length
		});
}

/* Return: the result of the provider's wr_complete. */
static int replay(struct qp *qp, struct ibv_qp_ex *ibv)
{
	const struct batch *batch = &qp->batch;
	unsigned int wr_flags = ibv->wr_flags;
	const struct recorded_wr *request;
	u64 wr_id = ibv->wr_id;

	qp->wr_start(ibv);
	for (request = batch->first; request != batch->next; request++) {
		ibv->wr_id = request->wr.wr_id;
		ibv->wr_flags = request->wr_flags;
		replay_builder(&batch->real, ibv, &request->wr);
		replay_setters(&batch->real, ibv, request);
	}
	ibv->wr_id = wr_id;
	ibv->wr_flags = wr_flags;
	return batch->real.wr_complete(ibv);
}

static void close_batch(struct batch *batch)
{
	batch->next = batch->first;
	atomic_store_explicit(&batch->state, BATCH_READY, memory_order_release);
}

void wr_abort(struct ibv_qp_ex *ibv)
{
	struct qp *qp = find(ibv);

	qp->batch.error = 0;
	close_batch(&qp->batch);
}

/* Return: the recorded requests, as ibv_post_send() would have got them. There is one at least. */
static const struct ibv_send_wr *chain_of(const struct batch *batch)
{
	struct recorded_wr *request;

	for (request = batch->first; request != batch->next; request++) {
		struct ibv_send_wr *wr = &request->wr;

		wr->next = &request[1].wr;
		request->wr_flags = wr->send_flags;
		wr->send_flags &= ~IBV_SEND_INLINE;
		if (request->setter == SET_INLINE_DATA || request->setter == SET_INLINE_DATA_LIST)
			wr->send_flags |= IBV_SEND_INLINE;
		if (request->setter == SET_SGE_LIST) {
			wr->sg_list = request->buffer;
		} else {
			wr->sg_list = &request->sge;
			wr->num_sge = request->setter != NO_SETTER;
		}
	}
	request[-1].wr.next = NULL;
	return &batch->first->wr;
}

static int post_chain(struct qp *qp, struct ibv_qp_ex *ibv)
{
	const void *wr = chain_of(&qp->batch);
	int result = qp_offer(qp, &wr, TX, true);

	if (result != RF_VQP_PASS)
		return qp_post_taken(qp, TX, result);
	result = replay(qp, ibv);
	return result ? qp_post_failed(qp, wr, TX, result) : 0;
}

static SLOW_PATH int complete_any(struct qp *qp, struct ibv_qp_ex *ibv)
{
	struct batch *batch = &qp->batch;
	int result = 0, cancel;

	/* A doorbell may be a write(), where a cancelled thread would leave the batch open. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	if (batch->error)
		result = qp_post_failed(qp, NULL, TX, batch->error);
	else if (batch->next != batch->first)	/* bnxt_re crashes on a batch that is empty. */
		result = post_chain(qp, ibv);
	batch->error = 0;
	close_batch(batch);
	pthread_setcancelstate(cancel, NULL);
	return result;
}

static SLOW_PATH int lone_failed(struct ibv_qp_ex *ibv, enum ibv_wr_opcode opcode, u32 flags,
				 int err)
{
	struct ibv_send_wr wr = { .opcode = opcode, .send_flags = flags };

	return qp_post_failed(find(ibv), &wr, TX, err);
}

/* Return: whether the batch has one request, whose ID and flags are still those in @ibv. */
static bool is_lone(const struct batch *batch, const struct ibv_qp_ex *ibv)
{
	const struct ibv_send_wr *wr = &batch->first->wr;

	return batch->next == batch->first + 1 && !batch->error && wr->wr_id == ibv->wr_id &&
	       wr->send_flags == ibv->wr_flags;
}

int wr_complete(struct ibv_qp_ex *ibv)
{
	struct qp *qp = find(ibv);
	struct batch *batch = &qp->batch;
	const struct recorded_wr *request = batch->first;
	enum ibv_wr_opcode opcode;
	u32 flags;
	int err;

	if (unlikely(!is_lone(batch, ibv) ||
		     !qp_take_shortcut(qp, &request->wr, TX, request->post)))
		return complete_any(qp, ibv);
	qp->wr_start(ibv);
	replay_builder(&batch->real, ibv, &request->wr);
	replay_setters(&batch->real, ibv, request);
	opcode = request->wr.opcode;
	flags = request->wr.send_flags;
	/* The provider's lock keeps the order from here, and this thread may be cancelled. */
	close_batch(batch);
	err = batch->real.wr_complete(ibv);
	return likely(!err) ? 0 : lone_failed(ibv, opcode, flags, err);
}

/* mlx5 writes wr_complete in a modify to RTS or RESET. The caller holds posting[TX]. */
void batch_keep_builders(struct qp *qp)
{
	struct ibv_qp_ex *ibv = (struct ibv_qp_ex *)qp->ibv;

	if (!qp->batch.recording || ibv->wr_complete == wr_complete)
		return;
	qp->batch.real.wr_complete = ibv->wr_complete;
	ibv->wr_complete = wr_complete;
}

/*
 * The builders change under the provider's lock, so that no thread is in the middle of using them.
 * Aborting a batch that is empty is safe on every provider. Without memory to record it, the batch
 * goes straight to the provider.
 */
static void start_recording(struct qp *qp, struct ibv_qp_ex *ibv)
{
	struct batch *batch = &qp->batch;

	qp->wr_start(ibv);
	if (!batch_grow(batch)) {
		batch->state = BATCH_DIRECT;
		return;
	}
#define REPLACE(op) (batch->real.op = ibv->op, ibv->op = ibv->op ? our_builders.op : NULL)
	BUILDERS(REPLACE);
	batch->recording = true;
	batch->real.wr_abort(ibv);
}

/* The batch goes on in the provider. In the child of a fork, the posting lock is the parent's. */
static void stop_recording(struct qp *qp, struct ibv_qp_ex *ibv)
{
	struct batch *batch = &qp->batch;

	if (!qp->inherited)
		pthread_mutex_lock(&qp->posting[TX]);
	qp->wr_start(ibv);
	/* The child's modify does not call this. */
	batch_keep_builders(qp);
	batch->recording = false;
#define RESTORE(op) ((*ibv).op = batch->real.op)
	BUILDERS(RESTORE);
	if (!qp->inherited)
		pthread_mutex_unlock(&qp->posting[TX]);
	batch_free(batch);
	batch->state = BATCH_DIRECT;
}

/* Opens the batch with the builders that the QP needs now. */
static SLOW_PATH void start_slowly(struct qp *qp, struct ibv_qp_ex *ibv)
{
	/* Like a provider's spinlock, this may be released by another thread than the one here. */
	while (atomic_exchange(&qp->batch.state, BATCH_OPEN) == BATCH_OPEN)
		sched_yield();
	if (!qp->batch.recording)
		start_recording(qp, ibv);
	else if (!qp->intercepted)
		stop_recording(qp, ibv);
}

static SLOW_PATH void start_in_provider(struct qp *qp, struct ibv_qp_ex *ibv)
{
	qp->wr_start(ibv);
	/* Our builders may still be in, from a time when the QP had a rule. */
	if (likely(!qp->batch.recording))
		return;
	qp->batch.real.wr_abort(ibv);
	start_slowly(qp, ibv);
}

void wr_start(struct ibv_qp_ex *ibv)
{
	struct qp *qp = find(ibv);
	int ready = BATCH_READY;

	if (!qp->intercepted)
		start_in_provider(qp, ibv);
	else if (unlikely(!atomic_compare_exchange_strong(&qp->batch.state, &ready, BATCH_OPEN)))
		start_slowly(qp, ibv);
}
