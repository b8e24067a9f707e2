// SPDX-License-Identifier: GPL-2.0
/* Posting requests: which are refused, which reach rxe, and which only lie in the ring. */
#include <err.h>

#include "standin.h"

static bool has_room(const struct ring *ring, uint32_t pending)
{
	bool fits;

	pthread_mutex_lock(&state_lock);
	fits = ring->head - ring->tail + pending < ring->size;
	pthread_mutex_unlock(&state_lock);
	return fits;
}

/* @pending requests have been built, but are not in the ring yet. Return: the post's result. */
static int check(struct qp *qp, enum direction dir, uint32_t pending)
{
	if (driver->refusal && qp->ibv->state == IBV_QPS_ERR)
		return driver->refusal;
	if (has_room(&qp->rings[dir], pending))
		return 0;
	if (driver->full_queue_locks_cq)
		cq_wait_for_lock(dir == SEND ? qp->ibv->send_cq : qp->ibv->recv_cq);
	return has_room(&qp->rings[dir], pending) ? 0 : ENOMEM;
}

int check_send(struct qp *qp, uint32_t pending)
{
	/* efa and mana, which answer EINVAL, take a send only in a state that can send it. */
	if (driver->refusal == EINVAL && qp->ibv->state != IBV_QPS_RTS)
		return EINVAL;
	return check(qp, SEND, pending);
}

/* Return: whether a request that is posted now would lie in the ring without a completion. */
static bool must_park(const struct qp *qp, const struct ring *ring)
{
	bool empty = ring->head == ring->tail;

	if (driver->late_flush == FLUSHES_ALWAYS || device_state(qp->ibv) != IBV_QPS_ERR)
		return false;
	if (!empty && entry_at(ring, ring->head - 1)->parked)
		return true;
	/* irdma's flush goes on until the ring is empty, so it takes later requests with it. */
	if (!empty && driver->late_flush == FLUSHES_IF_RING_EMPTY)
		return false;
	return qp->ibv->state != IBV_QPS_ERR;
}

static enum ibv_wc_opcode wc_opcode(enum ibv_wr_opcode opcode)
{
	switch (opcode) {
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return IBV_WC_RDMA_WRITE;
	case IBV_WR_RDMA_READ:
		return IBV_WC_RDMA_READ;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return IBV_WC_FETCH_ADD;
	default:
		return IBV_WC_SEND;
	}
}

/* The caller holds the send queue's lock, and has called check_send(). */
int send_one(struct qp *qp, const struct ibv_send_wr *wr)
{
	struct ring *ring = &qp->rings[SEND];
	struct ibv_send_wr copy = *wr, *bad;
	struct entry entry = { wr->wr_id, wc_opcode(wr->opcode),
			       qp->signals_all || wr->send_flags & IBV_SEND_SIGNALED };
	int err = 0;

	/* No source says how the device reacts to wrong PSNs, so this assumes the worst. */
	if (qp->broken) {
		warnx("stand-in: QP %u fails, because a batch was aborted", qp->ibv->qp_num);
		device_fail(qp->ibv);
	}
	pthread_mutex_lock(&state_lock);
	copy.wr_id = TAG(SEND, ring->head);
	copy.next = NULL;
	quirk_send(&copy);
	entry.parked = must_park(qp, ring);
	if (!entry.parked)
		err = rxe.context.ops.post_send(qp->ibv, &copy, &bad);
	if (!err)
		*entry_at(ring, ring->head++) = entry;
	pthread_mutex_unlock(&state_lock);
	return err;
}

static int receive_one(struct qp *qp, const struct ibv_recv_wr *wr)
{
	struct entry entry = { wr->wr_id, IBV_WC_RECV, true };
	struct ring *ring = &qp->rings[RECV];
	struct ibv_recv_wr copy = *wr, *bad;
	int err = 0;

	pthread_mutex_lock(&state_lock);
	copy.wr_id = TAG(RECV, ring->head);
	copy.next = NULL;
	entry.parked = must_park(qp, ring);
	if (!entry.parked)
		err = rxe.context.ops.post_recv(qp->ibv, &copy, &bad);
	if (!err)
		*entry_at(ring, ring->head++) = entry;
	/* rxe has no doorbell for receives, and flushes a late one only at another move to ERR. */
	if (!err && !entry.parked && device_state(qp->ibv) == IBV_QPS_ERR)
		device_fail(qp->ibv);
	pthread_mutex_unlock(&state_lock);
	return err;
}

/* The caller has released the send queue's lock. */
void end_post(struct qp *qp)
{
	if (driver->late_flush == FLUSHES_AT_EACH_MODIFY && qp->ibv->state == IBV_QPS_ERR)
		qp_fail(qp->ibv);
}

int post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct qp *qp = qp_of(ibv);
	int err = 0;

	spin_lock(&qp->sq_lock);
	while (wr && !(err = check_send(qp, 0) ?: send_one(qp, wr)))
		wr = wr->next;
	spin_unlock(&qp->sq_lock);
	if (err)
		*bad = wr;
	end_post(qp);
	return err;
}

int post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct qp *qp = qp_of(ibv);
	int err = 0;

	while (wr && !(err = ibv->srq ? EINVAL : check(qp, RECV, 0) ?: receive_one(qp, wr)))
		wr = wr->next;
	if (err)
		*bad = wr;
	end_post(qp);
	return err;
}
