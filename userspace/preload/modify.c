// SPDX-License-Identifier: GPL-2.0
/* Connecting a QP, and the faults at connect. */
#include "library.h"

#define PEER_ATTRS (IBV_QP_AV | IBV_QP_DEST_QPN)

struct call {
	struct qp *qp;
	struct ibv_qp_attr attr;
	int mask;
	int unclaimed;		/* what the call sets, less what an older rule has changed */
	u64 now;
};

static bool fires_at_connect(struct call *call, struct binding *binding)
{
	/* Both steps count as the state that they lead to. */
	const struct rf_item item = { .state = RDMAFAULT_STATE_RTS, .offers = RF_IS_FRESH };

	if (!armed_fires(binding->armed, &binding->state, &call->qp->info, RF_AT_CONNECT, &item,
			 call->now))
		return false;
	qp_record_fault(call->qp, binding, NULL);
	return true;
}

static void override(struct call *call, struct binding *binding, enum rf_option option, int mask,
		     uint8_t *attribute)
{
	if (!rf_option_given(&binding->armed->rule, option) || !(call->unclaimed & mask))
		return;
	if (!binding->decided)
		binding->fires = fires_at_connect(call, binding);
	binding->decided = true;
	if (binding->fires) {
		*attribute = binding->armed->rule.option[option];
		call->unclaimed &= ~mask;
	}
}

static void act_at_connect(struct call *call, struct binding *binding)
{
	const struct rf_rule *rule = &binding->armed->rule;
	struct ibv_qp_attr *attr = &call->attr;

	if (attr->qp_state == IBV_QPS_RTR)
		binding->decided = false;
	override(call, binding, RF_OPT_TIMEOUT, IBV_QP_TIMEOUT, &attr->timeout);
	override(call, binding, RF_OPT_RETRY_CNT, IBV_QP_RETRY_CNT, &attr->retry_cnt);
	override(call, binding, RF_OPT_RNR_RETRY, IBV_QP_RNR_RETRY, &attr->rnr_retry);
	override(call, binding, RF_OPT_MIN_RNR_TIMER, IBV_QP_MIN_RNR_TIMER, &attr->min_rnr_timer);
	override(call, binding, RF_OPT_MAX_RD_ATOMIC, IBV_QP_MAX_QP_RD_ATOMIC,
		 &attr->max_rd_atomic);
	if (rule->action == RF_ACT_CORRUPT_PSN && call->unclaimed & IBV_QP_SQ_PSN &&
	    fires_at_connect(call, binding)) {
		attr->sq_psn = rf_psn_add(attr->sq_psn, rf_option_or(rule, RF_OPT_BY, 1));
		call->unclaimed &= ~IBV_QP_SQ_PSN;
	}
}

/*
 * A move to ERR or RESET never fails: a program that cannot drain frees live buffers.
 * Return: the error that the verb is to return, or 0.
 */
static int inject(struct call *call)
{
	enum rdmafault_state state = call->qp->info.state;
	struct rf_item item = {
		.state = call->mask & IBV_QP_STATE ? (int)call->attr.qp_state : (int)state
	};
	struct binding *binding;

	if (state == RDMAFAULT_STATE_ERR || item.state < RDMAFAULT_STATE_INIT ||
	    item.state > RDMAFAULT_STATE_RTS)
		return 0;
	if (item.state >= RDMAFAULT_STATE_RTR && item.state == state + 1)
		for (binding = call->qp->bindings; binding; binding = binding->next)
			act_at_connect(call, binding);
	binding = qp_match(call->qp, RF_AT_MODIFY_QP, &item, call->now);
	if (!binding)
		return 0;
	qp_record_fault(call->qp, binding, NULL);
	return -rf_rule_errno(&binding->armed->rule);
}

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
	if (mask & IBV_QP_TIMEOUT)
		qp->timeout = attr->timeout;
	if (mask & IBV_QP_RETRY_CNT)
		qp->retry_cnt = attr->retry_cnt & 7;
	if (mask & IBV_QP_STATE && attr->qp_state <= IBV_QPS_ERR)
		qp->info.state = (enum rdmafault_state)attr->qp_state;
	if (qp->info.state == RDMAFAULT_STATE_RESET)
		forget_peer(&qp->info);
	if (qp->info.state == RDMAFAULT_STATE_INIT && qp->record->lifetime.ended) {
		rf_lifetime_begin(&qp->record->lifetime, monotonic_ns());
		rf_progress_restart(&qp->record->progress);
	}
}

static bool tears_down(const struct call *call)
{
	return call->mask & IBV_QP_STATE &&
	       (call->attr.qp_state == IBV_QPS_ERR || call->attr.qp_state == IBV_QPS_RESET);
}

static void lock_subject(struct qp *qp)
{
	pthread_mutex_lock(&control_lock);
	pthread_mutex_lock(&qp->lock);
}

static void unlock_subject(struct qp *qp)
{
	pthread_mutex_unlock(&qp->lock);
	pthread_mutex_unlock(&control_lock);
}

static int modify(struct call *call)
{
	const struct ibv_ah_attr *path = &call->attr.ah_attr;
	bool names_peer = (call->mask & PEER_ATTRS) == PEER_ATTRS;
	struct qp *qp = call->qp;
	union ibv_gid local = {};
	int err;

	if (names_peer && path->is_global)
		ibv_query_gid(qp->ibv->context, path->port_num, path->grh.sgid_index, &local);
	lock_subject(qp);
	/* The peer is learned ahead of the call, so that rules which name it apply to it. */
	names_peer &= !qp->info.connected;
	if (names_peer) {
		learn_peer(&qp->info, &call->attr, &local);
		qp_bind(qp);
	}
	/* Ahead of the call too, so that the flushes that it causes are not taken for a failure. */
	if (tears_down(call))
		rf_lifetime_end(&qp->record->lifetime, false, call->now);
	err = inject(call);
	unlock_subject(qp);

	err = err ?: REAL(ibv_modify_qp)(qp->ibv, &call->attr, call->mask);

	lock_subject(qp);
	if (!err)
		learn(qp, &call->attr, call->mask);
	else if (names_peer)
		forget_peer(&qp->info);
	qp_publish(qp);
	qp_bind(qp);
	unlock_subject(qp);
	return err;
}

EXPORT int ibv_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	struct call call = { find(ibv) ?: qp_adopt(ibv), .mask = mask, .unclaimed = mask };
	struct qp *qp = call.qp;
	int err;

	if (!qp || qp->inherited)
		return REAL(ibv_modify_qp)(ibv, attr, mask);
	/* Old programs' structures end before this member. */
	memcpy(&call.attr, attr, mask & IBV_QP_RATE_LIMIT ? sizeof(*attr) :
	       offsetof(struct ibv_qp_attr, rate_limit));
	qp_lock_posting(qp);
	call.now = monotonic_ns();
	err = modify(&call);
	if (!err && mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_RESET) {
		qp_discard(qp);
	} else if (!err && mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_ERR) {
		/* The drain that may follow must find all its requests before it. */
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
