// SPDX-License-Identifier: GPL-2.0
/*
 * The ibv_wr_*() API. As in mlx5_send_wr_start() and its like in the other providers, the send
 * queue's spinlock is held from the start of a batch to its end. rxe sees only a finished batch.
 */
#include <err.h>
#include <string.h>

#include "standin.h"

static void wr_start(struct ibv_qp_ex *ibv)
{
	struct qp *qp = qp_of(&ibv->qp_base);

	spin_lock(&qp->sq_lock);
	qp->batch_len = 0;
	qp->batch_error = 0;
}

static struct qp *open_batch(struct ibv_qp_ex *ibv)
{
	struct qp *qp = qp_of(&ibv->qp_base);

	if (!pthread_mutex_trylock(&qp->sq_lock))
		errx(1, "stand-in: a call that needs a batch comes without ibv_wr_start()");
	return qp;
}

static void add(struct ibv_qp_ex *ibv, struct ibv_send_wr wr)
{
	struct qp *qp = open_batch(ibv);
	struct request *request = &qp->batch[qp->batch_len];

	qp->batch_error = qp->batch_error ?: check_send(qp, qp->batch_len);
	if (qp->batch_error)
		return;
	request->wr = wr;
	request->wr.wr_id = ibv->wr_id;
	request->wr.send_flags = ibv->wr_flags & ~IBV_SEND_INLINE;
	request->wr.sg_list = request->sges;
	qp->batch_len++;
}

#define ADD(name, ...) add(ibv, (struct ibv_send_wr){ .opcode = IBV_WR_##name, __VA_ARGS__ })

static void wr_atomic_fetch_add(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr, uint64_t value)
{
	ADD(ATOMIC_FETCH_AND_ADD, .wr.atomic = { addr, value, 0, rkey });
}

static void wr_bind_mw(struct ibv_qp_ex *ibv, struct ibv_mw *mw, uint32_t rkey,
		       const struct ibv_mw_bind_info *info)
{
	ADD(BIND_MW, .bind_mw = { mw, rkey, *info });
}

static void wr_local_inv(struct ibv_qp_ex *ibv, uint32_t rkey)
{
	ADD(LOCAL_INV, .invalidate_rkey = rkey);
}

static void wr_rdma_read(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr)
{
	ADD(RDMA_READ, .wr.rdma = { addr, rkey });
}

static void wr_rdma_write(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr)
{
	ADD(RDMA_WRITE, .wr.rdma = { addr, rkey });
}

static void wr_send(struct ibv_qp_ex *ibv)
{
	ADD(SEND);
}

/* Return: the request that a setter changes, or NULL if the batch has failed. */
static struct request *last(struct qp *qp, bool fits)
{
	if (!qp->batch_error && !(qp->batch_len && fits))
		qp->batch_error = EINVAL;
	return qp->batch_error ? NULL : &qp->batch[qp->batch_len - 1];
}

static void wr_set_ud_addr(struct ibv_qp_ex *ibv, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct request *request = last(open_batch(ibv), true);

	if (request)
		request->wr.wr.ud = (typeof(request->wr.wr.ud)){ ah, qpn, qkey };
}

static void wr_set_sge_list(struct ibv_qp_ex *ibv, size_t count, const struct ibv_sge *sges)
{
	struct qp *qp = open_batch(ibv);
	struct request *request = last(qp, count <= qp->cap.max_send_sge && count <= SGES_MAX);

	if (!request || !count)
		return;
	memcpy(request->sges, sges, count * sizeof(*sges));
	request->wr.num_sge = count;
}

static void wr_set_sge(struct ibv_qp_ex *ibv, uint32_t lkey, uint64_t addr, uint32_t length)
{
	wr_set_sge_list(ibv, 1, &(struct ibv_sge){ addr, length, lkey });
}

static void wr_set_inline_data_list(struct ibv_qp_ex *ibv, size_t count,
				    const struct ibv_data_buf *buffers)
{
	struct qp *qp = open_batch(ibv);
	struct request *request;
	size_t len = 0, i;
	char *end;

	for (i = 0; i < count; i++)
		len += buffers[i].length;
	request = last(qp, len <= qp->cap.max_inline_data && len <= INLINE_MAX);
	if (!request)
		return;
	for (i = 0, end = request->data; i < count; i++)
		end = mempcpy(end, buffers[i].addr, buffers[i].length);
	request->sges[0] = (struct ibv_sge){ (uintptr_t)request->data, len };
	request->wr.num_sge = 1;
	request->wr.send_flags |= IBV_SEND_INLINE;
}

static void wr_set_inline_data(struct ibv_qp_ex *ibv, void *addr, size_t length)
{
	wr_set_inline_data_list(ibv, 1, &(struct ibv_data_buf){ addr, length });
}

static int wr_complete(struct ibv_qp_ex *ibv)
{
	struct qp *qp = open_batch(ibv);
	int err = qp->batch_error;
	uint32_t i;

	if (!err && !qp->batch_len && driver->empty_batch_crashes)
		errx(1, "stand-in: an empty batch is completed");
	for (i = 0; !err && i < qp->batch_len; i++)
		err = send_one(qp, &qp->batch[i].wr);
	spin_unlock(&qp->sq_lock);
	end_post(qp);
	return err;
}

static void wr_abort(struct ibv_qp_ex *ibv)
{
	struct qp *qp = open_batch(ibv);

	if (driver->abort_is_incomplete && qp->batch_len && ibv->qp_base.qp_type == IBV_QPT_RC)
		qp->broken = true;
	spin_unlock(&qp->sq_lock);
}

/* A builder that rxe has left NULL stays so. Those that the tests never call become NULL. */
void batch_install(struct ibv_qp_ex *ibv)
{
	struct ibv_qp_ex ours = {};
	size_t first = offsetof(struct ibv_qp_ex, wr_atomic_cmp_swp);
	size_t end = offsetof(struct ibv_qp_ex, wr_abort) + sizeof(ours.wr_abort);

#define INSTALL(op) (ours.op = ibv->op ? op : NULL)
	INSTALL(wr_atomic_fetch_add);
	INSTALL(wr_bind_mw);
	INSTALL(wr_local_inv);
	INSTALL(wr_rdma_read);
	INSTALL(wr_rdma_write);
	INSTALL(wr_send);
	INSTALL(wr_set_ud_addr);
	INSTALL(wr_set_inline_data);
	INSTALL(wr_set_inline_data_list);
	INSTALL(wr_set_sge);
	INSTALL(wr_set_sge_list);
	INSTALL(wr_start);
	INSTALL(wr_complete);
	INSTALL(wr_abort);
	memcpy((char *)ibv + first, (char *)&ours + first, end - first);
}
