// SPDX-License-Identifier: GPL-2.0
/* ibv_modify_qp(), from which the library learns a QP's state and peer, and ibv_query_qp(). */
#include "library.h"

#define PEER_ATTRS (IBV_QP_AV | IBV_QP_DEST_QPN)

static_assert(RF_QP_ATTR_BITS_MATCH(IBV));

struct call {
	struct qp *qp;
	struct ibv_qp_attr attr;
	int mask;
};

static void forget_peer(struct rf_qp_info *info)
{
	info->connected = false;
	info->rqpn = 0;
	info->local = (struct rf_addr){};
	info->peer = (struct rf_addr){};
}

static void learn_peer(struct rf_qp_info *info, const struct ibv_qp_attr *attr,
		       const union ibv_gid *local)
{
	info->connected = true;
	info->rqpn = attr->dest_qp_num;
	memcpy(&info->local, local, sizeof(*local));
	if (attr->ah_attr.is_global)
		memcpy(&info->peer, &attr->ah_attr.grh.dgid, sizeof(info->peer));
}

static void learn(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	if (mask & IBV_QP_PORT)
		qp->info.port = attr->port_num;
	if (mask & IBV_QP_STATE && attr->qp_state <= IBV_QPS_ERR)
		qp->info.state = (enum rdmafault_state)attr->qp_state;
	if (mask & (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT))
		qp->retries_unchecked = true;
	if (qp->info.state == RDMAFAULT_STATE_RESET)
		forget_peer(&qp->info);
	if (qp->info.state == RDMAFAULT_STATE_INIT && qp->record->lifetime.ended) {
		rf_lifetime_begin(&qp->record->lifetime, monotonic_ns());
		rf_progress_restart(&qp->record->progress);
	}
}

static bool is_teardown(const struct call *call)
{
	return call->mask & IBV_QP_STATE &&
	       (call->attr.qp_state == IBV_QPS_ERR || call->attr.qp_state == IBV_QPS_RESET);
}

static void lock_info(struct qp *qp)
{
	pthread_mutex_lock(&control_lock);
	qp_lock(qp);
}

static void unlock_info(struct qp *qp)
{
	qp_unlock(qp);
	pthread_mutex_unlock(&control_lock);
}

static int modify(struct call *call)
{
	const struct ibv_ah_attr *path = &call->attr.ah_attr;
	bool names_peer = (call->mask & PEER_ATTRS) == PEER_ATTRS;
	struct qp *qp = call->qp;
	struct rf_qp_attr attr = { .mask = call->mask };
	struct rf_binding *fail_nth;
	union ibv_gid local = {};
	int err;

	if (names_peer && path->is_global)
		REAL(ibv_query_gid, qp->ibv->context)(qp->ibv->context, path->port_num,
						      path->grh.sgid_index, &local);
	lock_info(qp);
	/* The peer is learned ahead of the call, so that rules which name it apply to it. */
	names_peer &= !qp->info.connected;
	if (names_peer) {
		learn_peer(&qp->info, &call->attr, &local);
		qp_bind(qp);
	}
	/* The connection ends before the call, so that its flushes do not count as a failure. */
	if (is_teardown(call))
		rf_lifetime_end(&qp->record->lifetime, false, monotonic_ns());
	/* The library refuses rules with "alloc", so none sets @fail_nth. */
	rf_qp_attr_copy(&attr, &call->attr);
	err = -rf_vqp_modify(&qp->vqp, &attr, monotonic_ns(), &fail_nth);
	rf_qp_attr_copy(&call->attr, &attr);
	unlock_info(qp);

	err = err ?: REAL(ibv_modify_qp, qp->ibv->context)(qp->ibv, &call->attr, attr.mask);
	batch_keep_builders(qp);

	lock_info(qp);
	if (names_peer)
		qp->record->connect = (struct shm_connect){
			err ? realtime_ns() : 0, err < 0 ? errno : err, path->grh.sgid_index,
			qp->info.local, qp->info.peer
		};
	if (!err) {
		rf_vqp_modified(&qp->vqp, &attr);
		learn(qp, &call->attr, call->mask);
	} else if (names_peer) {
		forget_peer(&qp->info);
	}
	qp_publish(qp);
	qp_bind(qp);
	unlock_info(qp);
	return err;
}

static void query_retries(struct qp *qp)
{
	struct rf_qp_attr found = { RF_QP_TIMEOUT | RF_QP_RETRY_CNT };
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr = {};

	/* irdma reports no timeout, and erdma neither of the two. */
	if (qp->vqp.driver == RF_DRIVER_IRDMA ||
	    provider_query_qp(qp->ibv, &attr, found.mask, &init) ||
	    !(attr.timeout | attr.retry_cnt))
		return;
	rf_qp_attr_copy(&found, &attr);
	qp_lock(qp);
	rf_vqp_modified(&qp->vqp, &found);
	qp_unlock(qp);
}

/*
 * A "set" rule in the module changes the attributes after we have passed them on, so the device is
 * asked for them. That is a firmware command on mlx5, so it waits until a send is intercepted.
 */
void qp_refresh_retries(struct qp *qp)
{
	int cancel = posting_begin(&qp->posting[TX]);

	if (qp->retries_unchecked)
		query_retries(qp);
	qp->retries_unchecked = false;
	posting_end(&qp->posting[TX], cancel);
}

EXPORT int ibv_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	struct call call = { find(ibv) ?: qp_adopt(ibv), .mask = mask };
	struct qp *qp = call.qp;
	int err;

	if (!qp || qp->inherited)
		return REAL(ibv_modify_qp, ibv->context)(ibv, attr, mask);
	/* The structure of an application built with old headers ends before rate_limit. */
	memcpy(&call.attr, attr, mask & IBV_QP_RATE_LIMIT ? sizeof(*attr) :
	       offsetof(struct ibv_qp_attr, rate_limit));
	/* The module too gives a QP its profile when the QP gets its first PSN. */
	if (mask & IBV_QP_SQ_PSN)
		qp_read_profile(qp);
	qp_lock_posting(qp);
	err = modify(&call);
	if (!err && mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_RESET) {
		qp_discard(qp);
	} else if (!err && mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_ERR) {
		/* A drain may follow, and its request must come after all that were held. */
		qp_release(qp, TX);
		qp_release(qp, RX);
	}
	qp_unlock_posting(qp);
	if (err)
		report_before(FIRST_FAILED_VERB);
	if (err > 0)
		errno = err;
	return err;
}

EXPORT int ibv_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask,
			struct ibv_qp_init_attr *init)
{
	int err = REAL(ibv_query_qp, ibv->context)(ibv, attr, mask, init);
	struct qp *qp = find(ibv);

	if (err || !qp || !qp->intercepted || !(mask & (IBV_QP_STATE | IBV_QP_CUR_STATE)))
		return err;
	qp_lock(qp);
	attr->qp_state = rf_vqp_queried(&qp->vqp, attr->qp_state);
	attr->cur_qp_state = rf_vqp_queried(&qp->vqp, attr->cur_qp_state);
	qp_unlock(qp);
	if (mask & IBV_QP_STATE)
		WRITE_ONCE(ibv->state, attr->qp_state);
	return 0;
}
