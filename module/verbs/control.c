// SPDX-License-Identifier: GPL-2.0
/* The verbs that create, connect and destroy a QP, or free what its requests point to. */
#include "call.h"
#include "common/global.h"
#include "common/limit.h"
#include "common/qp_attr.h"
#include "common/qp_life.h"
#include "common/qp_state.h"
#include "common/site.h"
#include "common/stall_tracker.h"
#include "objects.h"
#include "ops.h"
#include "qp.h"
#include "wr.h"

#define PEER_ATTRS (IB_QP_AV | IB_QP_DEST_QPN)

static_assert(RF_QP_ATTR_BITS_MATCH(IB));

/* The rule is looked up by its ID, because it may have been deleted while the driver ran. */
static void record_failed_allocation(struct rf_qp *qp, u32 rule_id)
{
	struct rf_binding *binding;

	spin_lock_irq(&qp->verbs_rules.lock);
	rf_for_each_binding(binding, qp->verbs_rules.bindings)
		if (binding->entry->id == rule_id)
			rf_qp_record_fault(&qp->verbs_rules, binding, &(struct rf_item){});
	spin_unlock_irq(&qp->verbs_rules.lock);
}

/*
 * Rules may change @attr, which must therefore be a copy. The result is the verb's. The caller ends
 * @stall.
 */
static int modify_with_faults(struct rf_qp *qp, struct ib_qp_attr *attr, int mask,
			      struct ib_udata *udata, struct rf_stall *stall)
{
	const struct rf_site *site = qp->info.user ? NULL : rf_site_if_needed();
	struct rf_qp_attr faulted = { .mask = mask };
	struct rf_binding *binding = NULL;
	u32 rule_id = 0, fail_nth = 0, outer;
	struct rf_verbs *verbs;
	int err = 0;

	rf_qp_attr_copy(&faulted, attr);
	spin_lock_irq(&qp->verbs_rules.lock);
	verbs = rf_qp_verbs(qp);
	if (verbs) {
		verbs->vqp.site = site;
		err = rf_vqp_modify(&verbs->vqp, &faulted, ktime_get_ns(), &binding);
	}
	if (binding) {
		struct rf_plan plan = rf_plan_fault(binding, 0, 0);

		rule_id = binding->entry->id;
		fail_nth = plan.fail_nth;
		*stall = (struct rf_stall){ rule_id, plan.stall_ns };
	}
	spin_unlock_irq(&qp->verbs_rules.lock);
	rf_qp_attr_copy(attr, &faulted);
	mask = faulted.mask;
	rf_stall_begin(stall);

	if (!fail_nth)
		return err ?: rf_wire_plane->modify_qp(qp, attr, mask, udata);
	outer = rf_swap_fail_nth(fail_nth);
	err = rf_wire_plane->modify_qp(qp, attr, mask, udata);
	if (!rf_swap_fail_nth(outer))
		record_failed_allocation(qp, rule_id);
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

/* A QP that is initialised again begins a new lifetime. */
static void begin_connection(struct rf_qp *qp)
{
	struct rf_stall_tracker *tracker = rf_qp_tracker(qp);
	struct rf_verbs *verbs = rf_qp_verbs(qp);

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
		if (verbs)
			rf_vqp_forget_outstanding(&verbs->vqp);
	}
	spin_unlock_irq(&qp->verbs_rules.lock);
}

static int modify_tracked(struct rf_qp *qp, struct ib_qp_attr *attr, int mask,
			  struct ib_udata *udata)
{
	int state = mask & IB_QP_STATE && attr->qp_state <= IB_QPS_ERR ? (int)attr->qp_state : -1;
	struct rf_stall stall = {};
	/* The peer is learned ahead of the call, so that rules which name it apply to it. */
	int ahead = qp->info.connected ? 0 : mask & PEER_ATTRS;
	int err;

	if (ahead)
		learn(qp, attr, ahead, false);
	if (state == IB_QPS_RESET || state == IB_QPS_ERR)
		rf_qp_begin_teardown(qp, qp->ibqp);
	if (state == IB_QPS_RESET)
		rf_releaser_pause(rf_qp_releaser(qp));

	err = modify_with_faults(qp, attr, mask, udata, &stall);

	if (!err && state == IB_QPS_INIT)
		begin_connection(qp);
	if (!err && state >= 0)
		rf_qp_set_state(qp, state);
	if (state == IB_QPS_RESET)
		rf_releaser_resume(rf_qp_releaser(qp), err ? RF_POST_HELD : RF_DISCARD_HELD);
	/* A drain may follow, and its request must come after all that were held. */
	if (!err && state == IB_QPS_ERR)
		rf_releaser_flush(rf_qp_releaser(qp));
	learn(qp, attr, err ? 0 : mask & ~ahead, err ? ahead : state == IB_QPS_RESET);
	rf_planes_call(qp_changed, qp);
	rf_stall_end(&stall);
	return err;
}

/* A QP that the CM created is named rdma_cm. Its PD has the name of the ULP. */
static noinline void report_modify(const struct ib_qp *ibqp, int err)
{
	struct rf_call call = {
		ibqp->device, RF_AT_MODIFY_QP, ibqp->pd ? &ibqp->pd->res : &ibqp->res,
		rf_qp_type(ibqp->qp_type), .port = ibqp->port
	};

	rf_call_report(&call, err);
}

int rf_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	int cookie = srcu_read_lock(&rf_sleepers);
	struct rf_qp *qp = rf_qp_get(ibqp);
	int err;

	/* An untracked QP was created while the module loaded, or while the table was full. */
	if (!qp && ibqp->res.valid && rf_limit_used(RF_LIMIT_QPS) < rf_limit_max(RF_LIMIT_QPS)) {
		rf_qp_adopt(ibqp);
		qp = rf_qp_get(ibqp);
	}
	if (qp) {
		struct ib_qp_attr copy = *attr;

		err = modify_tracked(qp, &copy, mask, udata);
		report_modify(ibqp, err);
		rf_qp_put(qp);
	} else {
		err = rf_real_op(ibqp->device, modify_qp)(ibqp, attr, mask, udata);
	}
	srcu_read_unlock(&rf_sleepers, cookie);
	return err;
}

int rf_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		struct ib_qp_init_attr *init)
{
	int cookie = srcu_read_lock(&rf_sleepers);
	int err = rf_real_op(ibqp->device, query_qp)(ibqp, attr, mask, init);
	struct rf_releaser *releaser;
	struct rf_qp *qp;

	rcu_read_lock();
	qp = err ? NULL : rf_qp_find_rcu(ibqp);
	if (qp && READ_ONCE(qp->timers_taken)) {
		attr->timeout = READ_ONCE(qp->attrs.timeout);
		attr->retry_cnt = READ_ONCE(qp->attrs.retry_cnt);
		attr->rnr_retry = READ_ONCE(qp->attrs.rnr_retry);
	}
	releaser = qp ? rf_qp_releaser(qp) : NULL;
	if (releaser) {
		spin_lock_irq(releaser->lock);
		attr->qp_state = rf_vqp_queried(releaser->vqp, attr->qp_state);
		attr->cur_qp_state = rf_vqp_queried(releaser->vqp, attr->cur_qp_state);
		spin_unlock_irq(releaser->lock);
	}
	rcu_read_unlock();
	srcu_read_unlock(&rf_sleepers, cookie);
	return err;
}

#ifdef RF_HAVE_CORE_ALLOCATES_QP
int rf_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct rf_call call = {
		ibqp->device, RF_AT_CREATE_QP, ibqp->pd ? &ibqp->pd->res : &ibqp->res,
		rf_qp_type(init->qp_type), .creator = ibqp->res.kern_name
	};
	int cookie = srcu_read_lock(&rf_sleepers);
	int err = rf_call_begin(&call) ?: rf_real_op(ibqp->device, create_qp)(ibqp, init, udata);

	rf_call_end(&call);
	rf_call_report(&call, err);
	if (!err)
		rf_qp_track(ibqp, init, &ibqp->res);
	srcu_read_unlock(&rf_sleepers, cookie);
	return err;
}
#else
/*
 * Here the driver allocates the QP, and the core fills it in only after this op. Other threads may
 * query a tracked QP at once, so this sets what they need to the values that the core will set.
 */
struct ib_qp *rf_create_qp(struct ib_pd *pd, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct ib_device *ibdev = pd ? pd->device : init->xrcd->device;
	const struct rdma_restrack_entry creator = {
		.user = udata,
		.task = udata ? current : NULL,
		.kern_name = pd ? pd->res.kern_name : NULL,
	};
	struct rf_call call = {
		ibdev, RF_AT_CREATE_QP, &creator, rf_qp_type(init->qp_type),
		.creator = creator.kern_name
	};
	int cookie = srcu_read_lock(&rf_sleepers);
	int err = rf_call_begin(&call);
	struct ib_qp *ibqp = err ? ERR_PTR(err) : rf_real_op(ibdev, create_qp)(pd, init, udata);

	rf_call_end(&call);
	rf_call_report(&call, PTR_ERR_OR_ZERO(ibqp));
	if (!IS_ERR(ibqp)) {
		ibqp->device = ibdev;
		ibqp->pd = pd;
		ibqp->real_qp = ibqp;
		ibqp->qp_type = init->qp_type;
		ibqp->send_cq = init->send_cq;
		ibqp->recv_cq = init->recv_cq;
		ibqp->srq = init->srq;
		rf_qp_track(ibqp, init, &creator);
	}
	srcu_read_unlock(&rf_sleepers, cookie);
	return ibqp;
}
#endif

static void set_destroying(struct rf_qp *qp, bool destroying)
{
	mutex_lock(&rf_control_lock);
	WRITE_ONCE(qp->destroying, destroying);
	mutex_unlock(&rf_control_lock);
	rf_wire_plane->qp_changed(qp);
}

/* The driver may refuse, so the QP keeps its rules and its held requests until it is gone. */
static int destroy_tracked(struct rf_qp *qp, struct ib_udata *udata)
{
	bool had_ended = READ_ONCE(qp->lifetime.ended);
	int err;

	rf_qp_begin_teardown(qp, qp->ibqp);
	set_destroying(qp, true);
	rf_qp_wait_for_pins(qp);
	rf_releaser_pause(rf_qp_releaser(qp));

	err = qp->dev->real.destroy_qp(qp->ibqp, udata);
	if (!err) {
		rf_qp_close(qp, RF_DISCARD_HELD);
		return 0;
	}
	spin_lock_irq(&qp->verbs_rules.lock);
	if (!had_ended && !qp->lifetime.failed)
		qp->lifetime.ended = 0;
	spin_unlock_irq(&qp->verbs_rules.lock);
	set_destroying(qp, false);
	rf_releaser_resume(rf_qp_releaser(qp), RF_POST_HELD);
	return err;
}

int rf_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	int cookie = srcu_read_lock(&rf_sleepers);
	struct rf_qp *qp;
	int err;

	rf_qp_wait_for_adoption();
	qp = rf_qp_get(ibqp);
	if (qp) {
		err = destroy_tracked(qp, udata);
		rf_qp_put(qp);
	} else {
		err = rf_real_op(ibqp->device, destroy_qp)(ibqp, udata);
	}
	srcu_read_unlock(&rf_sleepers, cookie);
	return err;
}

int rf_dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	int cookie = srcu_read_lock(&rf_sleepers), err;
	struct rf_qp *qp;

	if (!udata && rf_wrs_point_to_objects())
		rf_for_each_qp_unlocked(qp)
			if (qp->dev && qp->dev->ibdev == mr->device)
				rf_releaser_flush_mr(rf_qp_releaser(qp), mr);
	err = rf_real_op(mr->device, dereg_mr)(mr, udata);
	srcu_read_unlock(&rf_sleepers, cookie);
	return err;
}

int rf_destroy_ah(struct ib_ah *ah, u32 flags)
{
	int cookie = srcu_read_lock(&rf_sleepers), err;

	if (!ah->uobject && rf_wrs_point_to_objects())
		rf_releasers_flush_ah(ah);
	rf_objects_remove_ah(ah);
	err = rf_real_op(ah->device, destroy_ah)(ah, flags);
	srcu_read_unlock(&rf_sleepers, cookie);
	return err;
}
