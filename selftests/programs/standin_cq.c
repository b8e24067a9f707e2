// SPDX-License-Identifier: GPL-2.0
/*
 * Polling: rxe's completions, and the flushes that a provider makes up from its rings. Those wake
 * nobody. Every driver gets an extended CQ here, although bnxt_re, erdma and mana have none.
 */
#include <err.h>
#include <stdlib.h>

#include "standin.h"

struct cq {
	LIST_ENTRY(cq) node;
	struct ibv_cq *ibv;
	pthread_mutex_t lock;	/* It is the provider's spinlock, and guards the rest. */
	struct ibv_wc next;	/* This came from rxe, and waits while older entries are flushed. */
	bool has_next;
	struct ibv_wc current;
};

static LIST_HEAD(, cq) cqs;

static struct cq *cq_of(void *ibv)
{
	struct cq *cq;

	pthread_mutex_lock(&state_lock);
	LIST_FOREACH(cq, &cqs, node)
		if (cq->ibv == ibv)
			break;
	if (!cq) {
		cq = calloc(1, sizeof(*cq));
		if (!cq)
			err(1, "stand-in");
		cq->ibv = ibv;
		spin_init(&cq->lock);
		LIST_INSERT_HEAD(&cqs, cq, node);
	}
	pthread_mutex_unlock(&state_lock);
	return cq;
}

EXPORT int ibv_destroy_cq(struct ibv_cq *ibv)
{
	struct cq *cq = cq_of(ibv);
	int err = REAL(ibv_destroy_cq)(ibv);

	if (err)
		return err;
	pthread_mutex_lock(&state_lock);
	LIST_REMOVE(cq, node);
	pthread_mutex_unlock(&state_lock);
	free(cq);
	return 0;
}

void cq_wait_for_lock(struct ibv_cq *ibv)
{
	struct cq *cq = cq_of(ibv);

	spin_lock(&cq->lock);
	spin_unlock(&cq->lock);
}

/* The opcode of an error is undefined. Unless the provider sets it, ours names the other queue. */
static void retire(struct qp *qp, enum direction dir, struct ibv_wc *wc)
{
	struct ring *ring = &qp->rings[dir];
	const struct entry *entry = entry_at(ring, ring->tail++);

	wc->wr_id = entry->wr_id;
	if (wc->status == IBV_WC_SUCCESS)
		return;
	wc->opcode = driver->flush_has_opcode ? entry->opcode :
		     dir == SEND ? IBV_WC_RECV : IBV_WC_SEND;
	if (wc->status == IBV_WC_WR_FLUSH_ERR)
		wc->vendor_err = driver->flush_vendor_err;
	qp_note_failure(qp);
}

static struct qp *flush_oldest(struct qp *qp, enum direction dir, struct ibv_wc *wc)
{
	*wc = (struct ibv_wc){ .status = IBV_WC_WR_FLUSH_ERR, .qp_num = qp->ibv->qp_num };
	retire(qp, dir, wc);
	return qp;
}

/* Return: the QP of @cq->next, or NULL if the completion is one that the provider discards. */
static struct qp *translate_next(struct cq *cq, struct ibv_wc *wc)
{
	enum direction dir = TAG_DIRECTION(cq->next.wr_id);
	uint32_t counter = cq->next.wr_id;
	struct qp *qp;

	cq->has_next = false;
	LIST_FOREACH(qp, &qps, node)
		if (qp->ibv->context == cq->ibv->context && qp->ibv->qp_num == cq->next.qp_num)
			break;
	*wc = cq->next;
	/* The receives of an SRQ have no tag. */
	if (!qp || !IS_TAG(wc->wr_id))
		return qp;
	if (counter < qp->rings[dir].tail)
		return NULL;
	if (counter > qp->rings[dir].tail && wc->status == IBV_WC_WR_FLUSH_ERR &&
	    driver->flushes_finished) {
		cq->has_next = true;
		return flush_oldest(qp, dir, wc);
	}
	qp->rings[dir].tail = counter;
	retire(qp, dir, wc);
	return qp;
}

/* Return: whether the provider's own flush has reached an entry that it reports. */
static bool has_own_flush(struct ring *ring)
{
	uint32_t i;

	if (driver->flushes_finished)
		return ring->tail < ring->flush_to;
	for (i = ring->tail; i < ring->flush_to; i++) {
		if (entry_at(ring, i)->parked) {
			ring->tail = i;
			return true;
		}
		if (entry_at(ring, i)->signalled)
			break;
	}
	return false;
}

/* Return: the QP whose completion is now in @wc, or NULL. The caller holds state_lock. */
static struct qp *find_completion(struct cq *cq, struct ibv_wc *wc)
{
	struct qp *qp;

	while (cq->has_next || rxe.context.ops.poll_cq(cq->ibv, 1, &cq->next) > 0) {
		qp = translate_next(cq, wc);
		if (qp)
			return qp;
	}
	LIST_FOREACH(qp, &qps, node) {
		if (qp->ibv->send_cq == cq->ibv && has_own_flush(&qp->rings[SEND]))
			return flush_oldest(qp, SEND, wc);
		if (qp->ibv->recv_cq == cq->ibv && has_own_flush(&qp->rings[RECV]))
			return flush_oldest(qp, RECV, wc);
	}
	return NULL;
}

static bool poll_one(struct cq *cq, struct ibv_wc *wc)
{
	struct ibv_wc found;
	struct qp *qp;

	pthread_mutex_lock(&state_lock);
	qp = find_completion(cq, &found);
	pthread_mutex_unlock(&state_lock);
	if (!qp || !quirk_completion(&found))
		return false;
	*wc = found;
	if (driver->poll_fails_qp && wc->status != IBV_WC_SUCCESS &&
	    wc->status != IBV_WC_WR_FLUSH_ERR && wc->status != IBV_WC_GENERAL_ERR)
		qp_fail(qp->ibv);
	return true;
}

int poll_cq(struct ibv_cq *ibv, int room, struct ibv_wc *wc)
{
	struct cq *cq = cq_of(ibv);
	int count = 0;

	spin_lock(&cq->lock);
	while (count < room && poll_one(cq, &wc[count]))
		count++;
	spin_unlock(&cq->lock);
	return count;
}

static struct cq *open_poll(struct ibv_cq_ex *ibv)
{
	struct cq *cq = cq_of(ibv);

	if (!pthread_mutex_trylock(&cq->lock))
		errx(1, "stand-in: a call that needs a poll comes without ibv_start_poll()");
	return cq;
}

static int next_poll(struct ibv_cq_ex *ibv)
{
	struct cq *cq = open_poll(ibv);

	if (!poll_one(cq, &cq->current))
		return ENOENT;
	ibv->wr_id = cq->current.wr_id;
	ibv->status = cq->current.status;
	return 0;
}

static void end_poll(struct ibv_cq_ex *ibv)
{
	spin_unlock(&cq_of(ibv)->lock);
}

/* As in mlx5_start_poll(), the lock is kept until ibv_end_poll() only if there is a completion. */
static int start_poll(struct ibv_cq_ex *ibv, struct ibv_poll_cq_attr *attr)
{
	int err;

	spin_lock(&cq_of(ibv)->lock);
	err = next_poll(ibv);
	if (err)
		end_poll(ibv);
	return err;
}

static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *ibv)
{
	return open_poll(ibv)->current.opcode;
}

static uint32_t read_vendor_err(struct ibv_cq_ex *ibv)
{
	return open_poll(ibv)->current.vendor_err;
}

static unsigned int read_wc_flags(struct ibv_cq_ex *ibv)
{
	return open_poll(ibv)->current.wc_flags;
}

static uint32_t read_byte_len(struct ibv_cq_ex *ibv)
{
	return open_poll(ibv)->current.byte_len;
}

static uint32_t read_qp_num(struct ibv_cq_ex *ibv)
{
	return open_poll(ibv)->current.qp_num;
}

/* As in mlx5_cq_fill_pfns(), a field has a reader only if the caller has asked for it. */
struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	struct ibv_cq_ex *ibv = rxe.create_cq_ex(context, attr);

	if (!ibv)
		return NULL;
	ibv->start_poll = start_poll;
	ibv->next_poll = next_poll;
	ibv->end_poll = end_poll;
	ibv->read_opcode = read_opcode;
	ibv->read_vendor_err = read_vendor_err;
	ibv->read_wc_flags = read_wc_flags;
	ibv->read_byte_len = attr->wc_flags & IBV_WC_EX_WITH_BYTE_LEN ? read_byte_len : NULL;
	ibv->read_qp_num = attr->wc_flags & IBV_WC_EX_WITH_QP_NUM ? read_qp_num : NULL;
	return ibv;
}
