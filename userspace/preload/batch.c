// SPDX-License-Identifier: GPL-2.0
/*
 * The ibv_wr_*() API. Only wr_start is always replaced. On an intercepted QP it installs our
 * builders for the length of the batch. They only record each request, as an ibv_send_wr. At
 * ibv_wr_complete(), the engine takes the requests, or else the calls are replayed to the provider.
 *
 * The provider cannot get the calls at once, because the wr_abort of bnxt_re and ionic does not
 * undo them. SPDK also keeps a batch open while it does other work, so an open batch must hold no
 * lock that the release of held requests or another verb needs.
 */
#include <sched.h>

#include "library.h"

/* No device takes more than this in one request, as inline data or as SGEs. */
#define DATA_MAX 65536

/* wr_complete is last: see wr_start(). */
#define BUILDERS(each) do { \
	each(wr_atomic_cmp_swp); each(wr_atomic_fetch_add); each(wr_bind_mw); each(wr_local_inv); \
	each(wr_rdma_read); each(wr_rdma_write); each(wr_rdma_write_imm); each(wr_send); \
	each(wr_send_imm); each(wr_send_inv); each(wr_set_ud_addr); each(wr_set_inline_data); \
	each(wr_set_inline_data_list); each(wr_set_sge); each(wr_set_sge_list); \
	each(wr_abort); each(wr_complete); \
} while (0)

enum setter { NO_SETTER, SET_SGE, SET_SGE_LIST, SET_INLINE_DATA, SET_INLINE_DATA_LIST };

struct recorded_wr {
	struct ibv_send_wr wr;
	unsigned int wr_flags;
	enum setter setter;
	bool has_ud_addr;
	struct ibv_sge sges[];		/* Any inline data follows the one SGE. */
};

bool batch_supports(u64 send_ops)
{
	return send_ops < IBV_QP_EX_WITH_TSO;
}

static struct batch *batch_of(struct ibv_qp_ex *ibv)
{
	return &((struct qp *)find(ibv))->batch;
}

/* @wr has the fields that are particular to the opcode. */
static void record_wr(struct ibv_qp_ex *ibv, struct ibv_send_wr wr)
{
	struct batch *batch = batch_of(ibv);
	struct recorded_wr *request = malloc(sizeof(*request) + sizeof(struct ibv_sge));

	if (!request) {
		batch->error = ENOMEM;
		return;
	}
	*request = (struct recorded_wr){ wr, ibv->wr_flags };
	request->wr.wr_id = ibv->wr_id;
	request->wr.send_flags = ibv->wr_flags & ~IBV_SEND_INLINE;
	request->wr.sg_list = request->sges;
	batch->last = batch->last ? &(*batch->last)->next : &batch->first;
	*batch->last = &request->wr;
}

#define RECORD(name, ...) \
	record_wr(ibv, (struct ibv_send_wr){ .opcode = IBV_WR_##name, __VA_ARGS__ })

static void wr_atomic_cmp_swp(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr, uint64_t compare,
			      uint64_t swap)
{
	RECORD(ATOMIC_CMP_AND_SWP, .wr.atomic = { addr, compare, swap, rkey });
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr, uint64_t add)
{
	RECORD(ATOMIC_FETCH_AND_ADD, .wr.atomic = { addr, add, 0, rkey });
}

static void wr_bind_mw(struct ibv_qp_ex *ibv, struct ibv_mw *mw, uint32_t rkey,
		       const struct ibv_mw_bind_info *info)
{
	RECORD(BIND_MW, .bind_mw = { mw, rkey, *info });
}

static void wr_local_inv(struct ibv_qp_ex *ibv, uint32_t rkey)
{
	RECORD(LOCAL_INV, .invalidate_rkey = rkey);
}

static void wr_rdma_read(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr)
{
	RECORD(RDMA_READ, .wr.rdma = { addr, rkey });
}

static void wr_rdma_write(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr)
{
	RECORD(RDMA_WRITE, .wr.rdma = { addr, rkey });
}

static void wr_rdma_write_imm(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr, __be32 imm)
{
	RECORD(RDMA_WRITE_WITH_IMM, .imm_data = imm, .wr.rdma = { addr, rkey });
}

static void wr_send(struct ibv_qp_ex *ibv)
{
	RECORD(SEND);
}

static void wr_send_imm(struct ibv_qp_ex *ibv, __be32 imm)
{
	RECORD(SEND_WITH_IMM, .imm_data = imm);
}

static void wr_send_inv(struct ibv_qp_ex *ibv, uint32_t rkey)
{
	RECORD(SEND_WITH_INV, .invalidate_rkey = rkey);
}

/* Return: the request that a setter changes, with room for @bytes in its SGEs; or NULL. */
static struct recorded_wr *current_wr(struct ibv_qp_ex *ibv, size_t bytes)
{
	struct batch *batch = batch_of(ibv);
	struct recorded_wr *request;

	if (!batch->error && (!batch->last || bytes > DATA_MAX))
		batch->error = EINVAL;
	if (batch->error)
		return NULL;
	request = container_of(*batch->last, struct recorded_wr, wr);
	if (bytes <= sizeof(struct ibv_sge))
		return request;
	request = realloc(*batch->last, sizeof(*request) + bytes);
	if (!request) {
		batch->error = ENOMEM;
		return NULL;
	}
	request->wr.sg_list = request->sges;
	*batch->last = &request->wr;
	return request;
}

static void wr_set_ud_addr(struct ibv_qp_ex *ibv, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct recorded_wr *request = current_wr(ibv, 0);

	if (!request)
		return;
	request->wr.wr.ud = (typeof(request->wr.wr.ud)){ ah, qpn, qkey };
	request->has_ud_addr = true;
}

static void record_sges(struct ibv_qp_ex *ibv, enum setter setter, size_t count,
			const struct ibv_sge *sges)
{
	struct recorded_wr *request = current_wr(ibv, min(count, DATA_MAX) * sizeof(*sges));

	if (!request)
		return;
	if (count)
		memcpy(request->sges, sges, count * sizeof(*sges));
	request->wr.num_sge = count;
	request->setter = setter;
}

static void wr_set_sge(struct ibv_qp_ex *ibv, uint32_t lkey, uint64_t addr, uint32_t length)
{
	record_sges(ibv, SET_SGE, 1, &(struct ibv_sge){ addr, length, lkey });
}

static void wr_set_sge_list(struct ibv_qp_ex *ibv, size_t count, const struct ibv_sge *sges)
{
	record_sges(ibv, SET_SGE_LIST, count, sges);
}

static void record_inline(struct ibv_qp_ex *ibv, enum setter setter, size_t count,
			  const struct ibv_data_buf *buffers)
{
	struct recorded_wr *request;
	size_t len = 0, i;
	char *data;

	for (i = 0; i < count; i++)
		len += min(buffers[i].length, DATA_MAX);
	request = current_wr(ibv, sizeof(struct ibv_sge) + len);
	if (!request)
		return;
	data = (char *)(request->sges + 1);
	request->sges[0] = (struct ibv_sge){ (uintptr_t)data, len };
	request->wr.num_sge = 1;
	request->wr.send_flags |= IBV_SEND_INLINE;
	request->setter = setter;
	for (i = 0; i < count; i++)
		if (buffers[i].length)
			data = mempcpy(data, buffers[i].addr, buffers[i].length);
}

static void wr_set_inline_data(struct ibv_qp_ex *ibv, void *addr, size_t length)
{
	record_inline(ibv, SET_INLINE_DATA, 1, &(struct ibv_data_buf){ addr, length });
}

static void wr_set_inline_data_list(struct ibv_qp_ex *ibv, size_t count,
				    const struct ibv_data_buf *buffers)
{
	record_inline(ibv, SET_INLINE_DATA_LIST, count, buffers);
}

static void replay_builder(struct ibv_qp_ex *ibv, const struct ibv_send_wr *wr)
{
	switch (wr->opcode) {
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		return ibv_wr_atomic_cmp_swp(ibv, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
					     wr->wr.atomic.compare_add, wr->wr.atomic.swap);
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return ibv_wr_atomic_fetch_add(ibv, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
					       wr->wr.atomic.compare_add);
	case IBV_WR_BIND_MW:
		return ibv_wr_bind_mw(ibv, wr->bind_mw.mw, wr->bind_mw.rkey,
				      &wr->bind_mw.bind_info);
	case IBV_WR_LOCAL_INV:
		return ibv_wr_local_inv(ibv, wr->invalidate_rkey);
	case IBV_WR_RDMA_READ:
		return ibv_wr_rdma_read(ibv, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	case IBV_WR_RDMA_WRITE:
		return ibv_wr_rdma_write(ibv, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return ibv_wr_rdma_write_imm(ibv, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr,
					     wr->imm_data);
	case IBV_WR_SEND_WITH_IMM:
		return ibv_wr_send_imm(ibv, wr->imm_data);
	case IBV_WR_SEND_WITH_INV:
		return ibv_wr_send_inv(ibv, wr->invalidate_rkey);
	default:
		return ibv_wr_send(ibv);
	}
}

static void replay_setters(struct ibv_qp_ex *ibv, struct recorded_wr *request)
{
	const struct ibv_send_wr *wr = &request->wr;
	struct ibv_sge *sge = request->sges;

	if (request->has_ud_addr)
		ibv_wr_set_ud_addr(ibv, wr->wr.ud.ah, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey);
	if (request->setter == SET_SGE)
		ibv_wr_set_sge(ibv, sge->lkey, sge->addr, sge->length);
	else if (request->setter == SET_SGE_LIST)
		ibv_wr_set_sge_list(ibv, wr->num_sge, sge);
	else if (request->setter == SET_INLINE_DATA)
		ibv_wr_set_inline_data(ibv, sge + 1, sge->length);
	else if (request->setter == SET_INLINE_DATA_LIST)
		ibv_wr_set_inline_data_list(ibv, 1, &(struct ibv_data_buf){ sge + 1, sge->length });
}

static void restore_builders(struct ibv_qp_ex *ibv, struct batch *batch)
{
	batch->recording = false;
#define RESTORE(op) __atomic_store_n((void **)((char *)ibv + offsetof(struct ibv_qp_ex, op)), \
				     batch->real.op, __ATOMIC_RELEASE)
	BUILDERS(RESTORE);
}

/* Return: the result of the provider's wr_complete. */
static int replay(struct qp *qp, struct ibv_qp_ex *ibv)
{
	unsigned int wr_flags = ibv->wr_flags;
	u64 wr_id = ibv->wr_id;
	struct ibv_send_wr *wr;

	qp->wr_start(ibv);
	restore_builders(ibv, &qp->batch);
	for (wr = qp->batch.first; wr; wr = wr->next) {
		struct recorded_wr *request = container_of(wr, struct recorded_wr, wr);

		ibv->wr_id = wr->wr_id;
		ibv->wr_flags = request->wr_flags;
		replay_builder(ibv, wr);
		replay_setters(ibv, request);
	}
	ibv->wr_id = wr_id;
	ibv->wr_flags = wr_flags;
	return ibv_wr_complete(ibv);
}

/* Forgets what has been recorded. An application may destroy a QP whose batch is open. */
void batch_discard(struct batch *batch)
{
	struct ibv_send_wr *wr, *next;

	for (wr = batch->first; wr; wr = next) {
		next = wr->next;
		free(container_of(wr, struct recorded_wr, wr));
	}
	batch->first = NULL;
	batch->last = NULL;
	batch->error = 0;
	atomic_flag_clear(&batch->open);
}

static void wr_abort(struct ibv_qp_ex *ibv)
{
	struct qp *qp = find(ibv);

	pthread_mutex_lock(&qp->posting[TX]);
	restore_builders(ibv, &qp->batch);
	pthread_mutex_unlock(&qp->posting[TX]);
	batch_discard(&qp->batch);
}

static int wr_complete(struct ibv_qp_ex *ibv)
{
	struct qp *qp = find(ibv);
	struct batch *batch = &qp->batch;
	const void *wr = batch->error ? NULL : batch->first;
	int result, cancel;

	/* A doorbell may be a write(), where a cancelled thread would die with the lock. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	pthread_mutex_lock(&qp->posting[TX]);
	result = batch->error ? -batch->error : qp_intercept(qp, &wr, TX, true);
	/* bnxt_re crashes on a batch that is empty. */
	if (result == RF_VQP_PASS && wr) {
		result = replay(qp, ibv);
	} else {
		result = result == RF_VQP_PASS ? 0 : -result;
		restore_builders(ibv, batch);
		qp_release(qp, TX);
	}
	if (result)
		qp_count_post_error(qp, wr, TX, result);
	pthread_mutex_unlock(&qp->posting[TX]);
	batch_discard(batch);
	pthread_setcancelstate(cancel, NULL);
	return result;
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
 * Aborting a batch that is empty is safe on every provider.
 */
static SLOW_PATH void start_recording(struct qp *qp, struct ibv_qp_ex *ibv)
{
	struct batch *batch = &qp->batch;

	/* Like a provider's spinlock, this may be released by another thread than the one here. */
	while (atomic_flag_test_and_set(&batch->open))
		sched_yield();
	qp->wr_start(ibv);
#define REPLACE(op) (batch->real.op = ibv->op, ibv->op = ibv->op ? op : NULL)
	BUILDERS(REPLACE);
	batch->recording = true;
	batch->real.wr_abort(ibv);
}

void wr_start(struct ibv_qp_ex *ibv)
{
	struct qp *qp = find(ibv);

	if (!qp->intercepted) {
		qp->wr_start(ibv);
		/* Another thread may still be recording, from a time when the QP had a rule. */
		if (__atomic_load_n(&ibv->wr_complete, __ATOMIC_ACQUIRE) != wr_complete)
			return;
		qp->batch.real.wr_abort(ibv);
	}
	start_recording(qp, ibv);
}
