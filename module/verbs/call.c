// SPDX-License-Identifier: GPL-2.0
/*
 * The verbs that have no QP. Their rules are on one list, with one trigger state
 * each. A verb that no rule names costs only the test of one bit.
 */
#include "call.h"
#include "common/census.h"
#include "common/global.h"
#include "common/origin.h"
#include "common/site.h"
#include "objects.h"
#include "ops.h"

#define CALL_POINTS (~(RF_QP_POINTS | RF_AT(LINK_TIMER)))

DEFINE_SPINLOCK(rf_call_lock);
static LIST_HEAD(call_rules);	/* The oldest rule is first. */
static u32 points_with_rules __read_mostly;
static bool has_listener_rules;

static u32 call_points(const struct rf_rule_entry *entry)
{
	return entry->rule.planes & RF_VERBS ?
	       entry->rule.form[RDMAFAULT_PLANE_VERBS].points & CALL_POINTS : 0;
}

/* Takes in the @added rules, and lets go of those that are deleted or have ended. */
void rf_calls_update_rules(struct list_head *added)
{
	struct rf_rule_entry *entry, *next;
	bool for_listeners = false;
	u32 points = 0;

	lockdep_assert_held(&rf_control_lock);
	spin_lock_irq(&rf_call_lock);
	list_for_each_entry(entry, added, node)
		if (call_points(entry))
			list_add_tail(&entry->call_node, &call_rules);
	list_for_each_entry_safe(entry, next, &call_rules, call_node) {
		if (!rf_rule_entry_is_active(entry)) {
			list_del(&entry->call_node);
			continue;
		}
		points |= call_points(entry);
		for_listeners |= call_points(entry) & RF_AT(CM_CONNECT) && entry->rule.dirs & RF_RX;
	}
	WRITE_ONCE(has_listener_rules, for_listeners);
	WRITE_ONCE(points_with_rules, points);
	spin_unlock_irq(&rf_call_lock);
	rf_srqs_select_again();
	rf_stalls_wake();
	rf_verbs_update_notify();
}

/* A census of sites needs the same calls as a rule for every verb would. */
bool rf_calls_have_rules(enum rf_point point)
{
	return READ_ONCE(points_with_rules) & BIT(point) ||
	       (rf_census_is_open() && point != RF_POINT_COUNT);
}

bool rf_calls_have_listener_rules(void)
{
	return READ_ONCE(has_listener_rules);
}

/* The caller is under RCU. Return: false if the call gets no faults, such as a driver's own. */
bool rf_call_describe(const struct rf_call *call, struct rf_qp_info *caller)
{
	const struct rf_device *dev = rf_device_find(call->ibdev);

	caller->link = "";
	caller->transport = RDMAFAULT_TRANSPORT_OTHER;
	if (dev && !READ_ONCE(dev->leaving))
		rf_device_describe(dev, call->port, caller);
	else if (call->ibdev)
		return false;
	caller->type = call->type;
	caller->peer = call->peer;
	caller->user = !rdma_is_kernel_res(call->res);
	if (caller->user)
		return true;
	caller->origin.owner = call->res->kern_name;
	return !dev || (!rf_device_is_driver(dev, caller->origin.owner) &&
			!rf_device_is_creator(dev, call->creator, call->type));
}

/* Chains the bindings of the rules that select the call. The chain lasts until the unlock. */
struct rf_binding *rf_calls_select(const struct rf_qp_info *caller, enum rf_point point)
{
	struct rf_binding *first = NULL;
	struct rf_rule_entry *entry;

	lockdep_assert_held(&rf_call_lock);
	list_for_each_entry_reverse(entry, &call_rules, call_node) {
		if (!(call_points(entry) & BIT(point)) ||
		    !rf_rule_selects_caller(&entry->rule, caller))
			continue;
		entry->call.next = first;
		first = &entry->call;
	}
	return first;
}

static int try_rules(struct rf_call *call, const struct rf_qp_info *caller)
{
	struct rf_binding *binding;
	u64 now = ktime_get_ns();
	struct rf_plan plan;

	if (call->item.site && !call->uncounted)
		rf_census_count(caller, call->point, &call->item);
	rf_for_each_binding(binding, rf_calls_select(caller, call->point)) {
		if (!rf_rule_entry_fires(binding->entry, &binding->state, caller, call->point,
					 &call->item, now))
			continue;
		plan = rf_plan_fault(binding, 0, now);
		call->rule_id = binding->entry->id;
		call->fail_nth = plan.fail_nth;
		call->stall = (struct rf_stall){ call->rule_id, plan.stall_ns };
		call->event = plan.effect.event;
		call->reject_reason = plan.reject_reason;
		/* Only the driver can tell whether it makes that many allocations. */
		if (!plan.fail_nth)
			rf_rule_entry_record(binding->entry, caller, RDMAFAULT_PLANE_VERBS,
					     &call->item);
		return plan.err;
	}
	return 0;
}

static int record_allocation(struct rf_call *call, const struct rf_qp_info *caller)
{
	struct rf_rule_entry *entry;

	list_for_each_entry(entry, &call_rules, call_node)
		if (entry->id == call->rule_id)
			rf_rule_entry_record(entry, caller, RDMAFAULT_PLANE_VERBS, &call->item);
	return 0;
}

/* Runs @function under the lock. It sleeps only for an application's call, which allows that. */
static int with_caller(struct rf_call *call,
		       int (*function)(struct rf_call *call, const struct rf_qp_info *caller))
{
	bool user = !rdma_is_kernel_res(call->res);
	struct rf_qp_info caller = {};
	unsigned long flags;
	int err = 0;

	/* A driver that calls its own op may have filled in nothing. */
	if (!call->res->kern_name && !call->res->task)
		return 0;
	if (user && rf_origin_init(&caller.origin, NULL, current, rf_task_rank(current)))
		return 0;
	if (!user)
		call->item.site = rf_site_if_needed();
	rcu_read_lock();
	if (rf_call_describe(call, &caller)) {
		spin_lock_irqsave(&rf_call_lock, flags);
		err = function(call, &caller);
		spin_unlock_irqrestore(&rf_call_lock, flags);
	}
	rcu_read_unlock();
	if (user)
		rf_origin_free(&caller.origin);
	return err;
}

/* Return: the error that the verb is to return, or 0 to call the driver and rf_call_end(). */
int rf_call_begin(struct rf_call *call)
{
	int err;

	if (!rf_calls_have_rules(call->point))
		return 0;
	/* Only its caller knows whether create_ah may sleep. */
	if (!(BIT(call->point) & (RF_ATOMIC_POINTS | RF_AT(CREATE_AH))))
		call->item.flags |= RF_MAY_SLEEP;
	err = with_caller(call, try_rules);
	rf_stall_begin(&call->stall);
	if (!in_task())
		call->fail_nth = 0;
	if (call->fail_nth)
		call->outer_fail_nth = rf_swap_fail_nth(call->fail_nth);
	return err;
}

void rf_call_end(struct rf_call *call)
{
	if (call->fail_nth && !rf_swap_fail_nth(call->outer_fail_nth))
		with_caller(call, record_allocation);
	rf_stall_end(&call->stall);
}

/*
 * This is a wrapper's whole body. @failure turns an errno into what the verb returns. map_mr_sg is
 * part of a ULP's data path, so its result is not reported.
 */
#define CALL(call, op, failure, ...) ({ \
	int __cookie = srcu_read_lock(&rf_sleepers); \
	int __err = rf_call_begin(call); \
	__auto_type __result = __err ? failure(__err) : \
			       rf_real_op((call)->ibdev, op)(__VA_ARGS__); \
	rf_call_end(call); \
	if ((call)->point != RF_AT_MAP_MR_SG) \
		rf_call_report(call, IS_ERR_VALUE((long)__result) ? (long)__result : 0); \
	srcu_read_unlock(&rf_sleepers, __cookie); \
	__result; \
})

int rf_create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *init, RF_CREATE_CQ_DATA *data)
{
	struct rf_call call = { cq->device, RF_AT_CREATE_CQ, &cq->res };

	return CALL(&call, create_cq, (int), cq, init, data);
}

#ifdef RF_HAVE_USER_CQ
int rf_create_user_cq(struct ib_cq *cq, const struct ib_cq_init_attr *init,
		      RF_CREATE_CQ_DATA *data)
{
	struct rf_call call = { cq->device, RF_AT_CREATE_CQ, &cq->res };

	return CALL(&call, create_user_cq, (int), cq, init, data);
}
#endif

int rf_create_ah(struct ib_ah *ah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	struct rf_call call = {
		ah->device, RF_AT_CREATE_AH, &ah->pd->res,
		.item.flags = init->flags & RDMA_CREATE_AH_SLEEPABLE ? RF_MAY_SLEEP : 0
	};
	int err = CALL(&call, create_ah, (int), ah, init, udata);

	if (!err && !udata)
		rf_objects_add_ah(ah);
	return err;
}

#ifdef RF_HAVE_CREATE_USER_AH
int rf_create_user_ah(struct ib_ah *ah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	struct rf_call call = { ah->device, RF_AT_CREATE_AH, &ah->pd->res,
				.item.flags = RF_MAY_SLEEP };

	return CALL(&call, create_user_ah, (int), ah, init, udata);
}
#endif

struct ib_mr *rf_reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 iova, int access,
			     RF_WITH_DMAH(struct ib_dmah *dmah, struct ib_udata *udata))
{
	struct rf_call call = { pd->device, RF_AT_REG_MR, &pd->res,
				.item.len = min_t(u64, length, U32_MAX) };

	if (!(access & IB_ACCESS_ON_DEMAND))
		call.pins = PAGE_ALIGN(offset_in_page(start) + length);
	return CALL(&call, reg_user_mr, ERR_PTR, pd, start, length, iova, access,
		    RF_WITH_DMAH(dmah, udata));
}

#ifdef RF_HAVE_DMABUF
/* NCCL probes for this verb with a descriptor of -1, which is no registration. */
struct ib_mr *rf_reg_user_mr_dmabuf(struct ib_pd *pd, u64 offset, u64 length, u64 iova, int fd,
				    int access,
				    RF_DMABUF_WITH_DMAH(struct ib_dmah *dmah, RF_DMABUF_DATA data))
{
	struct rf_call call = { pd->device, fd < 0 ? RF_POINT_COUNT : RF_AT_REG_MR, &pd->res,
				.item.len = min_t(u64, length, U32_MAX) };

	return CALL(&call, reg_user_mr_dmabuf, ERR_PTR, pd, offset, length, iova, fd, access,
		    RF_DMABUF_WITH_DMAH(dmah, data));
}
#endif

struct ib_mr *rf_alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 max_sges)
{
	struct rf_call call = { pd->device, RF_AT_ALLOC_MR, &pd->res };

	return CALL(&call, alloc_mr, ERR_PTR, pd, type, max_sges);
}

int rf_map_mr_sg(struct ib_mr *mr, struct scatterlist *sg, int count, unsigned int *offset)
{
	struct rf_call call = { mr->device, RF_AT_MAP_MR_SG, &mr->pd->res };

	return CALL(&call, map_mr_sg, (int), mr, sg, count, offset);
}

/*
 * The CQ is armed even if the verb fails, as on vmw_pvrdma, because ULPs do not check the result in
 * their data paths. That driver fails only a call that asks for missed events, and no driver fails
 * another call on a live CQ, so the census offers only such calls to a sweep.
 */
int rf_req_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags flags)
{
	struct rf_call call = { cq->device, RF_AT_REQ_NOTIFY_CQ, &cq->res,
				.uncounted = !(flags & IB_CQ_REPORT_MISSED_EVENTS) };
	int cookie = srcu_read_lock(&rf_sleepers);
	int result = rf_real_op(cq->device, req_notify_cq)(cq, flags);

	/* An error in place of the news of a missed event would leave a completion unpolled. */
	if (!result && !cq->uobject)
		result = rf_call_begin(&call);
	srcu_read_unlock(&rf_sleepers, cookie);
	return result;
}

int rf_alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	struct rf_call call = { pd->device, RF_AT_ALLOC_PD, &pd->res };

	return CALL(&call, alloc_pd, (int), pd, udata);
}
