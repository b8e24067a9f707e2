// SPDX-License-Identifier: GPL-2.0
/* The verbs that make, connect and destroy a QP, and the faults at connect. */
#include "common/limit.h"
#include "common/global.h"
#include "common/qp.h"
#include "common/qp_attr.h"
#include "common/qp_life.h"
#include "common/stall_tracker.h"
#include "call.h"
#include "ops.h"
#include "wr.h"

#define PEER_ATTRS (IB_QP_AV | IB_QP_DEST_QPN)

static const struct override {
	enum rf_option option;
	int mask;
	size_t offset;		/* of a u8 */
} overrides[] = {
	{ RF_OPT_TIMEOUT, IB_QP_TIMEOUT, offsetof(struct ib_qp_attr, timeout) },
	{ RF_OPT_RETRY_CNT, IB_QP_RETRY_CNT, offsetof(struct ib_qp_attr, retry_cnt) },
	{ RF_OPT_RNR_RETRY, IB_QP_RNR_RETRY, offsetof(struct ib_qp_attr, rnr_retry) },
	{ RF_OPT_MIN_RNR_TIMER, IB_QP_MIN_RNR_TIMER, offsetof(struct ib_qp_attr, min_rnr_timer) },
	{ RF_OPT_MAX_RD_ATOMIC, IB_QP_MAX_QP_RD_ATOMIC,
	  offsetof(struct ib_qp_attr, max_rd_atomic) },
};

/* One step of a connect. */
struct connect {
	struct rf_rule_list *rules;
	struct ib_qp_attr *attr;
	int mask;		/* what the call sets, less what an older rule has changed */
	struct rf_item item;
	u64 now;
};

static bool fires(struct connect *step, struct rf_binding *binding)
{
	if (!rf_binding_fires(step->rules, binding, RF_AT_CONNECT, &step->item, step->now))
		return false;
	rf_qp_record_fault(step->rules, binding, &step->item);
	return true;
}

static void act_set(struct connect *step, struct rf_binding *binding)
{
	const struct rf_rule *rule = &binding->entry->rule;
	const struct override *override;

	if (step->attr->qp_state == IB_QPS_RTR)
		binding->decided = false;
	for (override = overrides; override < overrides + ARRAY_SIZE(overrides); override++) {
		if (!rf_option_given(rule, override->option) || !(step->mask & override->mask))
			continue;
		if (!binding->decided)
			binding->fires = fires(step, binding);
		binding->decided = true;
		if (!binding->fires)
			return;
		((u8 *)step->attr)[override->offset] = rule->option[override->option];
		step->mask &= ~override->mask;
	}
}

static void act_corrupt_psn(struct connect *step, struct rf_binding *binding)
{
	if (!(step->mask & IB_QP_SQ_PSN) || !fires(step, binding))
		return;
	step->attr->sq_psn = rf_psn_add(step->attr->sq_psn,
					rf_option_or(&binding->entry->rule, RF_OPT_BY, 1));
	step->mask &= ~IB_QP_SQ_PSN;
}

static void (*const actions[RF_ACT_COUNT])(struct connect *step, struct rf_binding *binding) = {
	[RF_ACT_SET] = act_set,
	[RF_ACT_CORRUPT_PSN] = act_corrupt_psn,
};

static void inject_at_connect(struct rf_qp *qp, struct ib_qp_attr *attr, int mask)
{
	struct connect step = {
		.rules = &qp->verbs_rules,
		.attr = attr,
		.mask = mask,
		/* Both steps count as the state that they lead to. */
		.item = { .state = RDMAFAULT_STATE_RTS, .offers = RF_IS_FRESH },
		.now = ktime_get_ns(),
	};
	struct rf_binding *binding;

	spin_lock_irq(&step.rules->lock);
	list_for_each_entry(binding, &step.rules->bindings, node)
		if (actions[binding->entry->rule.action])
			actions[binding->entry->rule.action](&step, binding);
	spin_unlock_irq(&step.rules->lock);
}

static bool is_connect_step(const struct rf_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	return mask & IB_QP_STATE &&
	       (attr->qp_state == IB_QPS_RTR || attr->qp_state == IB_QPS_RTS) &&
	       (int)attr->qp_state == READ_ONCE(qp->info.state) + 1;
}

static void record_allocation(struct rf_rule_list *rules, u32 rule_id, const struct rf_item *item)
{
	struct rf_binding *binding;

	spin_lock_irq(&rules->lock);
	list_for_each_entry(binding, &rules->bindings, node)
		if (binding->entry->id == rule_id)
			rf_qp_record_fault(rules, binding, item);
	spin_unlock_irq(&rules->lock);
}

/* A move to ERR or RESET never fails: a consumer that cannot drain frees live buffers. */
static int modify_or_fail(struct rf_qp *qp, struct ib_qp_attr *attr, int mask,
			  struct ib_udata *udata)
{
	enum rdmafault_state state = READ_ONCE(qp->info.state);
	struct rf_item item = { .state = mask & IB_QP_STATE ? (int)attr->qp_state : (int)state };
	struct rf_rule_list *rules = &qp->verbs_rules;
	u32 rule_id = 0, allocation = 0, outer;
	struct rf_binding *binding = NULL;
	int err = 0;

	spin_lock_irq(&rules->lock);
	if (state != RDMAFAULT_STATE_ERR && item.state >= RDMAFAULT_STATE_INIT &&
	    item.state <= RDMAFAULT_STATE_RTS)
		binding = rf_rule_list_match(rules, RF_AT_MODIFY_QP, &item, ktime_get_ns());
	if (binding) {
		rule_id = binding->entry->id;
		allocation = binding->entry->rule.option[RF_OPT_ALLOC];
	}
	if (binding && !allocation) {
		err = rf_rule_errno(&binding->entry->rule);
		rf_qp_record_fault(rules, binding, &item);
	}
	spin_unlock_irq(&rules->lock);

	if (!allocation)
		return err ?: qp->dev->real.modify_qp(qp->ibqp, attr, mask, udata);
	outer = rf_swap_fail_nth(allocation);
	err = qp->dev->real.modify_qp(qp->ibqp, attr, mask, udata);
	if (!rf_swap_fail_nth(outer))
		record_allocation(rules, rule_id, &item);
	return err;
}

static void learn(struct rf_qp *qp, const struct ib_qp_attr *attr, int mask, bool forget_peer)
{
	mutex_lock(&rf_control_lock);
	rf_qp_update(qp, attr, mask, false);
	if (forget_peer)
		rf_qp_clear_peer(qp);
	mutex_unlock(&rf_control_lock);
}

/* Its owner has initialised the QP, which matters if it had a connection before. */
static void begin_connection(struct rf_qp *qp)
{
	struct rf_stall_tracker *tracker = rf_qp_tracker(qp);

	spin_lock_irq(&qp->verbs_rules.lock);
	if (qp->lifetime.ended && tracker) {
		spin_lock(&tracker->lock);
		rf_progress_restart(&tracker->progress);
		rf_tracker_reset_psns(tracker);
		spin_unlock(&tracker->lock);
	}
	if (qp->lifetime.ended) {
		rf_lifetime_begin(&qp->lifetime, ktime_get_ns());
		/* What the last connection left outstanding will not complete. */
		to_verbs(qp)->completed = to_verbs(qp)->signalled;
	}
	spin_unlock_irq(&qp->verbs_rules.lock);
}

static int modify_tracked(struct rf_qp *qp, struct ib_qp_attr *attr, int mask,
			  struct ib_udata *udata)
{
	bool to_reset = mask & IB_QP_STATE && attr->qp_state == IB_QPS_RESET;
	/* The peer is learned ahead of the call, so that rules which name it apply to it. */
	int ahead = qp->info.connected ? 0 : mask & PEER_ATTRS;
	struct ib_qp_attr changed;
	int err;

	if (ahead)
		learn(qp, attr, ahead, false);
	if (is_connect_step(qp, attr, mask)) {
		changed = *attr;
		attr = &changed;
		inject_at_connect(qp, attr, mask);
	}
	if (to_reset || (mask & IB_QP_STATE && attr->qp_state == IB_QPS_ERR))
		rf_qp_begin_teardown(qp, qp->ibqp);
	if (to_reset)
		rf_verbs_pause(qp);

	err = modify_or_fail(qp, attr, mask, udata);

	if (!err && mask & IB_QP_STATE && attr->qp_state == IB_QPS_INIT)
		begin_connection(qp);
	if (!err && mask & IB_QP_STATE && attr->qp_state <= IB_QPS_ERR)
		rf_qp_set_state(qp, (enum rdmafault_state)attr->qp_state);
	if (to_reset)
		rf_verbs_resume(qp, err ? RF_POST_HELD : RF_DISCARD_HELD);
	else if (!err && mask & IB_QP_STATE && attr->qp_state == IB_QPS_ERR)
		rf_verbs_flush(qp);
	learn(qp, attr, err ? 0 : mask & ~ahead, err ? ahead : to_reset);
	rf_verbs_kick(qp);
	return err;
}

int rf_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	int cookie = srcu_read_lock(&rf_sleepers);
	struct rf_qp *qp = rf_qp_get(ibqp);
	int err;

	/* It was being made as the module loaded, or when the table was full. */
	if (!qp && ibqp->res.valid && rf_limit_used(RF_LIMIT_QPS) < rf_limit_max(RF_LIMIT_QPS)) {
		rf_qp_adopt(ibqp);
		qp = rf_qp_get(ibqp);
	}
	if (qp) {
		err = modify_tracked(qp, attr, mask, udata);
		rf_qp_put(qp);
	} else {
		err = rf_real_op(ibqp->device, modify_qp)(ibqp, attr, mask, udata);
	}
	srcu_read_unlock(&rf_sleepers, cookie);
	return err;
}

int rf_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct rf_call call = {
		ibqp->device, RF_AT_CREATE_QP, ibqp->pd ? &ibqp->pd->res : &ibqp->res,
		rf_qp_type(init->qp_type)
	};
	int cookie = srcu_read_lock(&rf_sleepers);
	int err = rf_call_begin(&call) ?: rf_real_op(ibqp->device, create_qp)(ibqp, init, udata);

	rf_call_end(&call);
	if (!err)
		rf_qp_track(ibqp, &init->cap);
	srcu_read_unlock(&rf_sleepers, cookie);
	return err;
}

int rf_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	int cookie = srcu_read_lock(&rf_sleepers);
	struct rf_qp *qp = rf_qp_get(ibqp);
	int err;

	if (qp) {
		rf_qp_begin_teardown(qp, ibqp);
		rf_qp_close(qp, RF_DISCARD_HELD);
		rf_qp_put(qp);
	}
	err = rf_real_op(ibqp->device, destroy_qp)(ibqp, udata);
	/* It lives on after all, under a new ID. */
	if (err && qp && ibqp->res.valid)
		rf_qp_adopt(ibqp);
	srcu_read_unlock(&rf_sleepers, cookie);
	return err;
}

/* A consumer that gives up on a registration frees the MR, which a held request points to. */
int rf_dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	int cookie = srcu_read_lock(&rf_sleepers), err;
	struct rf_qp *qp;
	u64 id;

	for (id = 0; !udata && rf_wr_any_registration() && (qp = rf_qp_get_from(id));
	     rf_qp_put(qp)) {
		id = qp->info.id + 1;
		if (qp->dev && qp->dev->ibdev == mr->device)
			rf_verbs_flush_for_mr(qp, mr);
	}
	err = rf_real_op(mr->device, dereg_mr)(mr, udata);
	srcu_read_unlock(&rf_sleepers, cookie);
	return err;
}
