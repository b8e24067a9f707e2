// SPDX-License-Identifier: GPL-2.0
/* The faults that need no work request: those in modify_qp, and those that come at a time. */
#include "vqp.h"

static void change_attrs(struct rf_qp_attr *attr, const struct rf_qp_attr *change, u32 mask)
{
	if (mask & RF_QP_SQ_PSN)
		attr->sq_psn = rf_psn_add(attr->sq_psn, change->sq_psn);
	if (mask & RF_QP_PATH_MTU)
		attr->path_mtu = change->path_mtu;
	if (mask & RF_QP_TIMEOUT)
		attr->timeout = change->timeout;
	if (mask & RF_QP_RETRY_CNT)
		attr->retry_cnt = change->retry_cnt;
	if (mask & RF_QP_RNR_RETRY)
		attr->rnr_retry = change->rnr_retry;
	if (mask & RF_QP_MIN_RNR_TIMER)
		attr->min_rnr_timer = change->min_rnr_timer;
	if (mask & RF_QP_MAX_RD_ATOMIC)
		attr->max_rd_atomic = change->max_rd_atomic;
}

/*
 * A connect takes two calls, to RTR and to RTS, but is one match. A rule is tried at the first
 * call that sets one of its attributes. Of two rules for an attribute, the older one wins.
 */
static void fault_connect(struct rf_vqp *vqp, struct rf_qp_attr *attr, u64 now)
{
	const struct rf_item item = { .state = RDMAFAULT_STATE_RTS, .flags = RF_HAS_NEW_PSN };
	struct rf_binding *binding;
	u32 unchanged = attr->mask;

	rf_for_each_binding(binding, *vqp->bindings) {
		struct rf_plan plan = rf_plan_fault(binding, 0, now);

		if (attr->qp_state == RDMAFAULT_STATE_RTR)
			binding->connect_tried = false;
		if (!(plan.attr.mask & unchanged))
			continue;
		if (!binding->connect_tried) {
			binding->connect_tried = true;
			binding->connect_fired = rf_side_fires(vqp, binding, RF_AT_CONNECT, &item,
							       now);
			if (binding->connect_fired)
				rf_side_record_fault(vqp, binding, &item);
		}
		if (binding->connect_fired) {
			change_attrs(attr, &plan.attr, plan.attr.mask & unchanged);
			unchanged &= ~plan.attr.mask;
		}
	}
}

/* The device's QP is in RTS all the while. */
static bool in_sqe(const struct rf_vqp *vqp)
{
	return vqp->sq_error && !rf_vqp_is_reliable(vqp) &&
	       !vqp->effects[RDMAFAULT_DIR_TX].fail_qp;
}

/* Return: the state that a query is to report, when the driver has reported @state. */
u32 rf_vqp_queried(const struct rf_vqp *vqp, u32 state)
{
	if (vqp->err_pending)
		return RDMAFAULT_STATE_ERR;
	return state == RDMAFAULT_STATE_RTS && in_sqe(vqp) ? RDMAFAULT_STATE_SQE : state;
}

/**
 * rf_vqp_modify() - try the rules on a call of modify_qp, before the driver gets it
 * @vqp: the QP
 * @attr: the caller's attributes and their mask, which may be changed
 * @now: the current time
 * @in_call: set to the binding of a rule that is to stall the verb, or to fail an allocation inside
 *	the driver. The side records the latter itself, if the driver makes that many allocations.
 *
 * A move to ERR or RESET never fails, because an owner that cannot drain frees live buffers.
 *
 * Return: the negative errno that the verb is to return, or 0 to call the driver.
 */
int rf_vqp_modify(struct rf_vqp *vqp, struct rf_qp_attr *attr, u64 now,
		  struct rf_binding **in_call)
{
	u32 state = READ_ONCE(vqp->info->state);
	struct rf_item item = {
		.site = vqp->site,
		.state = attr->mask & RF_QP_STATE ? attr->qp_state : state,
		.flags = RF_MAY_SLEEP,
	};
	struct rf_binding *binding;
	struct rf_plan plan;

	if (attr->mask & RF_QP_STATE)
		vqp->draining = attr->qp_state == RDMAFAULT_STATE_ERR;
	if (rf_vqp_driver_may_drain(vqp))
		vqp->hides_flushes = false;
	if (in_sqe(vqp))
		attr->mask &= ~RF_QP_CUR_STATE;
	/* ib_mad tries only once to bring QP1 back. */
	if (in_sqe(vqp) && vqp->info->type == RDMAFAULT_QPT_GSI)
		return 0;
	if (state == RDMAFAULT_STATE_ERR || item.state < RDMAFAULT_STATE_INIT ||
	    item.state > RDMAFAULT_STATE_RTS)
		return 0;
	if (item.state >= RDMAFAULT_STATE_RTR && item.state == state + 1)
		fault_connect(vqp, attr, now);

	binding = rf_vqp_match(vqp, *vqp->bindings, RF_AT_MODIFY_QP, &item, now);
	if (!binding)
		return 0;
	plan = rf_plan_fault(binding, 0, now);
	if (plan.fail_nth || plan.stall_ns)
		*in_call = binding;
	if (!plan.fail_nth)
		rf_side_record_fault(vqp, binding, &item);
	return plan.err;
}

/* What was posted in SQE is flushed, and completes before anything that is posted from now on. */
static void leave_sqe(struct rf_vqp *vqp)
{
	struct rf_held *held;

	vqp->sq_error = false;
	for (held = vqp->hold[RDMAFAULT_DIR_TX].head; held; held = held->next)
		container_of(held, struct rf_held_wr, held)->flushed = true;
	for (held = vqp->soft[RDMAFAULT_DIR_TX].queue.head; held; held = held->next)
		container_of(held, struct rf_held_wr, held)->failed = false;
}

/* Takes note of attributes that the driver has accepted. */
void rf_vqp_modified(struct rf_vqp *vqp, const struct rf_qp_attr *attr)
{
	if (attr->mask & RF_QP_STATE && attr->qp_state == RDMAFAULT_STATE_RTS && in_sqe(vqp))
		leave_sqe(vqp);
	if (attr->mask & RF_QP_TIMEOUT)
		vqp->timeout = attr->timeout;
	if (attr->mask & RF_QP_RETRY_CNT)
		vqp->retry_cnt = attr->retry_cnt & 7;
}

/**
 * rf_vqp_tick() - try the rules that fire once in each window of time
 * @vqp: the QP
 * @now: the current time
 * @next: lowered to when the next window opens
 *
 * Return: true if there is a fault to carry out. The side then runs the steps of the send
 * queue, and calls again.
 */
bool rf_vqp_tick(struct rf_vqp *vqp, u64 now, u64 *next)
{
	struct rf_item item = { .state = READ_ONCE(vqp->info->state) };
	struct rf_qp_effect *pending = &vqp->effects[RDMAFAULT_DIR_TX];
	struct rf_binding *binding;

	if (pending->fail_qp || pending->raise)
		return true;
	if (item.state == RDMAFAULT_STATE_RESET || item.state == RDMAFAULT_STATE_ERR)
		return false;
	rf_for_each_binding(binding, *vqp->bindings) {
		struct rf_qp_effect effect;
		u64 window;

		if (!rf_rule_matches(binding->rule, vqp->info, RF_AT_TIMER, &item))
			continue;
		window = rf_trigger_window(&binding->rule->triggers, binding->shared, now, next);
		*next = max(*next, now + RF_TICK_MIN_NS);
		if (!window || window == binding->window)
			continue;
		binding->window = window;
		effect = rf_plan_fault(binding, 0, now).effect;
		if (effect.raise && rf_async_events[effect.event].scope == RF_OF_LINK &&
		    !rf_side_claim_link(vqp, binding, window))
			continue;
		if (rf_side_fires(vqp, binding, RF_AT_TIMER, &item, now)) {
			rf_side_record_fault(vqp, binding, &item);
			*pending = effect;
			return true;
		}
	}
	return false;
}
