// SPDX-License-Identifier: GPL-2.0
/*
 * The ibv_wr_*() API. Only wr_start is always replaced. On an intercepted QP it installs our
 * builders for the length of the batch, while the provider's own lock keeps other threads out.
 * They call the provider's builders, and also record each request as an ibv_send_wr. If a rule
 * takes any request, the provider's batch is aborted and the recorded requests are posted
 * instead.
 */
#include "library.h"

#define BUILDERS(each) do { \
	each(wr_atomic_cmp_swp); each(wr_atomic_fetch_add); each(wr_bind_mw); each(wr_local_inv); \
	each(wr_rdma_read); each(wr_rdma_write); each(wr_rdma_write_imm); each(wr_send); \
	each(wr_send_imm); each(wr_send_inv); each(wr_set_ud_addr); each(wr_set_inline_data); \
	each(wr_set_inline_data_list); each(wr_set_sge); each(wr_set_sge_list); \
	each(wr_complete); each(wr_abort); \
} while (0)

bool batch_supports(u64 send_ops)
{
	return send_ops < IBV_QP_EX_WITH_TSO;
}

static struct batch *batch_of(struct ibv_qp_ex *ibv)
{
	return &((struct qp *)find(ibv))->batch;
}

static const struct rf_vqp *vqp_of(struct batch *batch)
{
	return &container_of(batch, struct qp, batch)->vqp;
}

/* @wr has the fields that are particular to the opcode. Return: the provider's builders. */
static const struct ibv_qp_ex *record_wr(struct ibv_qp_ex *ibv, struct ibv_send_wr wr)
{
	struct batch *batch = batch_of(ibv);
	const struct rf_vqp *vqp = vqp_of(batch);
	struct held_wr *request = malloc(sizeof(*request) + vqp->max_inline +
					 (vqp->max_sge[TX] + 1) * sizeof(struct ibv_sge));

	if (!request) {
		batch->error = ENOMEM;
		return &batch->real;
	}
	request->send = wr;
	request->send.wr_id = ibv->wr_id;
	request->send.send_flags = ibv->wr_flags & ~IBV_SEND_INLINE;
	request->send.sg_list = request->sges;
	if (batch->last)
		batch->last->send.next = &request->send;
	else
		batch->first = request;
	batch->last = request;
	return &batch->real;
}

#define RECORD(name, ...) \
	record_wr(ibv, (struct ibv_send_wr){ .opcode = IBV_WR_##name, __VA_ARGS__ })

static void wr_atomic_cmp_swp(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr, uint64_t compare,
			      uint64_t swap)
{
	RECORD(ATOMIC_CMP_AND_SWP, .wr.atomic = { addr, compare, swap, rkey })
		->wr_atomic_cmp_swp(ibv, rkey, addr, compare, swap);
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr, uint64_t add)
{
	RECORD(ATOMIC_FETCH_AND_ADD, .wr.atomic = { addr, add, 0, rkey })
		->wr_atomic_fetch_add(ibv, rkey, addr, add);
}

static void wr_bind_mw(struct ibv_qp_ex *ibv, struct ibv_mw *mw, uint32_t rkey,
		       const struct ibv_mw_bind_info *info)
{
	RECORD(BIND_MW, .bind_mw = { mw, rkey, *info })->wr_bind_mw(ibv, mw, rkey, info);
}

static void wr_local_inv(struct ibv_qp_ex *ibv, uint32_t rkey)
{
	RECORD(LOCAL_INV, .invalidate_rkey = rkey)->wr_local_inv(ibv, rkey);
}

static void wr_rdma_read(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr)
{
	RECORD(RDMA_READ, .wr.rdma = { addr, rkey })->wr_rdma_read(ibv, rkey, addr);
}

static void wr_rdma_write(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr)
{
	RECORD(RDMA_WRITE, .wr.rdma = { addr, rkey })->wr_rdma_write(ibv, rkey, addr);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr, __be32 imm)
{
	RECORD(RDMA_WRITE_WITH_IMM, .imm_data = imm, .wr.rdma = { addr, rkey })
		->wr_rdma_write_imm(ibv, rkey, addr, imm);
}

static void wr_send(struct ibv_qp_ex *ibv)
{
	RECORD(SEND)->wr_send(ibv);
}

static void wr_send_imm(struct ibv_qp_ex *ibv, __be32 imm)
{
	RECORD(SEND_WITH_IMM, .imm_data = imm)->wr_send_imm(ibv, imm);
}

static void wr_send_inv(struct ibv_qp_ex *ibv, uint32_t rkey)
{
	RECORD(SEND_WITH_INV, .invalidate_rkey = rkey)->wr_send_inv(ibv, rkey);
}

/* Return: the request that a setter changes, or NULL if there is none or the data does not fit. */
static struct held_wr *current_wr(struct batch *batch, bool fits)
{
	if (!batch->error && !(batch->last && fits))
		batch->error = EINVAL;
	return batch->error ? NULL : batch->last;
}

static void wr_set_ud_addr(struct ibv_qp_ex *ibv, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct batch *batch = batch_of(ibv);
	struct held_wr *request = current_wr(batch, true);

	if (request)
		request->send.wr.ud = (typeof(request->send.wr.ud)){ ah, qpn, qkey };
	batch->real.wr_set_ud_addr(ibv, ah, qpn, qkey);
}

static const struct ibv_qp_ex *record_sges(struct ibv_qp_ex *ibv, size_t count,
					   const struct ibv_sge *sges)
{
	struct batch *batch = batch_of(ibv);
	struct held_wr *request = current_wr(batch, count <= vqp_of(batch)->max_sge[TX]);

	if (request && count) {
		memcpy(request->sges, sges, count * sizeof(*sges));
		request->send.num_sge = count;
	}
	return &batch->real;
}

static void wr_set_sge(struct ibv_qp_ex *ibv, uint32_t lkey, uint64_t addr, uint32_t length)
{
	record_sges(ibv, 1, &(struct ibv_sge){ addr, length, lkey })
		->wr_set_sge(ibv, lkey, addr, length);
}

static void wr_set_sge_list(struct ibv_qp_ex *ibv, size_t count, const struct ibv_sge *sges)
{
	record_sges(ibv, count, sges)->wr_set_sge_list(ibv, count, sges);
}

static const struct ibv_qp_ex *record_inline(struct ibv_qp_ex *ibv, size_t count,
					     const struct ibv_data_buf *buffers)
{
	struct batch *batch = batch_of(ibv);
	struct held_wr *request;
	size_t len = 0, i;
	char *data;

	for (i = 0; i < count; i++)
		len += min(buffers[i].length, U32_MAX);
	request = current_wr(batch, len <= vqp_of(batch)->max_inline);
	if (!request)
		return &batch->real;
	data = (char *)(request->sges + 1);
	request->sges[0] = (struct ibv_sge){ (uintptr_t)data, len };
	request->send.num_sge = 1;
	request->send.send_flags |= IBV_SEND_INLINE;
	for (i = 0; i < count; i++)
		if (buffers[i].length)
			data = mempcpy(data, buffers[i].addr, buffers[i].length);
	return &batch->real;
}

static void wr_set_inline_data(struct ibv_qp_ex *ibv, void *addr, size_t length)
{
	record_inline(ibv, 1, &(struct ibv_data_buf){ addr, length })
		->wr_set_inline_data(ibv, addr, length);
}

static void wr_set_inline_data_list(struct ibv_qp_ex *ibv, size_t count,
				    const struct ibv_data_buf *buffers)
{
	record_inline(ibv, count, buffers)->wr_set_inline_data_list(ibv, count, buffers);
}

static void restore_builders(struct ibv_qp_ex *ibv, const struct batch *batch)
{
#define RESTORE(op) memcpy((char *)ibv + offsetof(struct ibv_qp_ex, op), \
			   &batch->real.op, sizeof(void *))
	BUILDERS(RESTORE);
}

static void end(struct qp *qp)
{
	struct ibv_send_wr *wr = qp->batch.first ? &qp->batch.first->send : NULL, *next;

	for (; wr; wr = next) {
		next = wr->next;
		free(container_of(wr, struct held_wr, send));
	}
	pthread_mutex_unlock(&qp->posting[TX]);
}

static void wr_abort(struct ibv_qp_ex *ibv)
{
	struct qp *qp = find(ibv);

	restore_builders(ibv, &qp->batch);
	qp->batch.real.wr_abort(ibv);
	end(qp);
}

/* A batch that we could not record goes to the provider, unless it would overtake a held send. */
static int judge_unrecorded(struct qp *qp)
{
	bool blocked;

	pthread_mutex_lock(&qp->lock);
	blocked = rf_vqp_blocks(&qp->vqp, TX);
	pthread_mutex_unlock(&qp->lock);
	return blocked ? -qp->batch.error : RF_VQP_PASS;
}

static int wr_complete(struct ibv_qp_ex *ibv)
{
	struct qp *qp = find(ibv);
	struct batch *batch = &qp->batch;
	const void *wr = batch->first && !batch->error ? &batch->first->send : NULL;
	int result = batch->error ? judge_unrecorded(qp) : qp_intercept(qp, &wr, TX, true);
	int cancel;

	/* A doorbell may be a write(), where a cancelled thread would die with the lock. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	restore_builders(ibv, batch);
	if (result == RF_VQP_PASS) {
		result = batch->real.wr_complete(ibv);
	} else {
		result = -result;
		batch->real.wr_abort(ibv);
		qp_release(qp, TX);
	}
	if (result)
		qp_count_post_error(qp, wr, TX, result);
	end(qp);
	pthread_setcancelstate(cancel, NULL);
	return result;
}

static SLOW_PATH void start_intercepted(struct qp *qp, struct ibv_qp_ex *ibv)
{
	struct batch *batch = &qp->batch;

	pthread_mutex_lock(&qp->posting[TX]);
	qp->wr_start(ibv);
	batch->first = NULL;
	batch->last = NULL;
	batch->error = 0;
#define REPLACE(op) (batch->real.op = ibv->op, ibv->op = ibv->op ? op : NULL)
	BUILDERS(REPLACE);
}

void wr_start(struct ibv_qp_ex *ibv)
{
	struct qp *qp = find(ibv);

	if (qp->intercepted)
		start_intercepted(qp, ibv);
	else
		qp->wr_start(ibv);
}
