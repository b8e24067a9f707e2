// SPDX-License-Identifier: GPL-2.0
/* Creating, modifying, querying and destroying QPs. */
#include <err.h>
#include <stdlib.h>

#include "standin.h"

#define NARROW_MASK (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY | \
		     IBV_QP_SQ_PSN | IBV_QP_CAP | IBV_QP_RNR_RETRY)

struct qp_list qps;

static int rxe_modify(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	return ((modify_function *)(void *)rxe.context.ops._compat_modify_qp)(ibv, attr, mask);
}

static int rxe_query(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask,
		     struct ibv_qp_init_attr *init)
{
	return ((query_function *)(void *)rxe.context.ops._compat_query_qp)(ibv, attr, mask, init);
}

/* These two are the device's side of the QP. Neither touches ibv_qp.state. */
enum ibv_qp_state device_state(struct ibv_qp *ibv)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	return rxe_query(ibv, &attr, IBV_QP_STATE, &init) ? IBV_QPS_ERR : attr.qp_state;
}

int device_fail(struct ibv_qp *ibv)
{
	return rxe_modify(ibv, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
}

struct qp *qp_of(const struct ibv_qp *ibv)
{
	struct qp *qp, *found = NULL;

	pthread_mutex_lock(&state_lock);
	LIST_FOREACH(qp, &qps, node)
		if (qp->ibv == ibv)
			found = qp;
	pthread_mutex_unlock(&state_lock);
	if (!found)
		errx(1, "stand-in: a call names a QP that does not exist");
	return found;
}

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count ?: 1, size);

	if (!memory)
		err(1, "stand-in");
	return memory;
}

static struct ibv_qp *track(struct ibv_qp *ibv, const struct ibv_qp_cap *cap, bool signals_all)
{
	struct qp *qp;
	int dir;

	if (!ibv)
		return NULL;
	qp = allocate(1, sizeof(*qp));
	*qp = (struct qp){ .ibv = ibv, .cap = *cap, .signals_all = signals_all };
	for (dir = SEND; dir < DIRECTIONS; dir++) {
		qp->rings[dir].size = dir == SEND ? cap->max_send_wr : cap->max_recv_wr;
		qp->rings[dir].entries = allocate(qp->rings[dir].size, sizeof(struct entry));
	}
	qp->batch = allocate(cap->max_send_wr, sizeof(*qp->batch));
	spin_init(&qp->sq_lock);
	pthread_mutex_lock(&state_lock);
	LIST_INSERT_HEAD(&qps, qp, node);
	pthread_mutex_unlock(&state_lock);
	return ibv;
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	if (quirk == QUIRK_NO_RC && attr->qp_type != IBV_QPT_UD) {
		errno = EOPNOTSUPP;
		return NULL;
	}
	return track(REAL(ibv_create_qp)(pd, attr), &attr->cap, attr->sq_sig_all);
}

struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	bool batches = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	struct ibv_qp *ibv;

	if (batches && !driver->has_batches) {
		errno = EOPNOTSUPP;
		return NULL;
	}
	ibv = track(rxe.create_qp_ex(context, attr), &attr->cap, attr->sq_sig_all);
	if (ibv && batches)
		batch_install(ibv_qp_to_qp_ex(ibv));
	return ibv;
}

/* No provider takes the send queue's lock for this, so a batch may still be open. */
EXPORT int ibv_destroy_qp(struct ibv_qp *ibv)
{
	struct qp *qp = qp_of(ibv);
	int err;

	pthread_mutex_lock(&state_lock);
	LIST_REMOVE(qp, node);
	pthread_mutex_unlock(&state_lock);
	err = REAL(ibv_destroy_qp)(ibv);
	if (err) {
		pthread_mutex_lock(&state_lock);
		LIST_INSERT_HEAD(&qps, qp, node);
		pthread_mutex_unlock(&state_lock);
		return err;
	}
	free(qp->rings[SEND].entries);
	free(qp->rings[RECV].entries);
	free(qp->batch);
	free(qp);
	return 0;
}

static void flush_rings(struct qp *qp)
{
	struct ring *ring;

	for (ring = qp->rings; ring < qp->rings + DIRECTIONS; ring++) {
		ring->flush_to = ring->head;
		/* irdma flushes once, and that was over before a parked request came. */
		while (driver->late_flush == FLUSHES_IF_RING_EMPTY && ring->flush_to > ring->tail &&
		       entry_at(ring, ring->flush_to - 1)->parked)
			ring->flush_to--;
	}
}

/* The caller holds state_lock. */
void qp_note_failure(struct qp *qp)
{
	if (!qp->failed && driver->flushes_finished)
		flush_rings(qp);
	qp->failed = true;
}

static void note_state(struct qp *qp, enum ibv_qp_state state)
{
	pthread_mutex_lock(&state_lock);
	if (state == IBV_QPS_ERR) {
		qp_note_failure(qp);
		if (driver->late_flush == FLUSHES_AT_EACH_MODIFY)
			flush_rings(qp);
	} else if (state == IBV_QPS_RESET) {
		/* What is still in the CQ is then behind the tail, and is dropped. */
		qp->rings[SEND].tail = qp->rings[SEND].head;
		qp->rings[RECV].tail = qp->rings[RECV].head;
		qp->failed = false;
		qp->broken = false;
	}
	pthread_mutex_unlock(&state_lock);
	if (driver->modify_sets_state)
		qp->ibv->state = state;
}

int modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	struct ibv_qp_attr applied = *attr;
	struct qp *qp = qp_of(ibv);
	int err;

	/* The firmware is assumed to refuse a command that is meant for another state. */
	if (driver->modify_trusts_cur_state && mask & IBV_QP_CUR_STATE &&
	    attr->cur_qp_state != device_state(ibv))
		return EINVAL;
	if (driver->modify_locks_sq)
		spin_lock(&qp->sq_lock);
	err = quirk_modify(ibv, &applied, mask) ?: rxe_modify(ibv, &applied, mask);
	if (!err && mask & IBV_QP_STATE)
		note_state(qp, attr->qp_state);
	if (driver->modify_locks_sq)
		spin_unlock(&qp->sq_lock);
	return err;
}

/* This is a move to ERR that the provider makes for itself. */
int qp_fail(struct ibv_qp *ibv)
{
	return modify_qp(ibv, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
}

int query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init)
{
	int err;

	if (driver->query == QUERY_NONE || (driver->query == QUERY_NARROW && mask & ~NARROW_MASK))
		return EOPNOTSUPP;
	err = rxe_query(ibv, attr, mask, init);
	if (err || driver->query == QUERY_ALL)
		return err;
	attr->timeout = 0;
	attr->min_rnr_timer = 0;
	init->sq_sig_all = 0;
	if (driver->query != QUERY_WITHOUT_TIMEOUT)
		attr->retry_cnt = 0;
	if (driver->query == QUERY_WITHOUT_TIMERS)
		attr->rnr_retry = 0;
	else
		attr->ah_attr = (struct ibv_ah_attr){};
	return 0;
}

/* libibverbs would call rxe through a private table. These two do what it does around that call. */
EXPORT int ibv_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	int err = modify_qp(ibv, attr, mask);

	if (!err && mask & IBV_QP_STATE)
		ibv->state = attr->qp_state;
	return err;
}

EXPORT int ibv_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask,
			struct ibv_qp_init_attr *init)
{
	int err = query_qp(ibv, attr, mask, init);

	if (!err && mask & IBV_QP_STATE)
		ibv->state = attr->qp_state;
	return err;
}
