// SPDX-License-Identifier: GPL-2.0
/* Raising asynchronous events, as a driver would. */
#include "async.h"
#include "common/compat.h"
#include "common/global.h"
#include "common/ruleset.h"
#include "plane.h"
#include "qp.h"

static_assert(IB_EVENT_CQ_ERR == 0 && IB_EVENT_CLIENT_REREGISTER == 17);

static void raise_on_link(struct ib_device *ibdev, u32 port, enum ib_event_type type)
{
	ib_dispatch_event(&(struct ib_event){
		.device = ibdev,
		.element.port_num = port ?: rdma_start_port(ibdev),
		.event = type,
	});
}

/* The caller holds the releaser's mutex, which keeps the ib_qp, and so its CQs and SRQ. */
void rf_raise_event(struct rf_qp *qp, enum ib_event_type type)
{
	struct ib_event event = { .device = qp->ibqp->device, .event = type };
	struct ib_qp *ibqp = qp->ibqp;

	switch (rf_async_events[type].scope) {
	case RF_OF_QP:
		event.element.qp = ibqp;
		if (ibqp->event_handler)
			ibqp->event_handler(&event, ibqp->qp_context);
		break;
	case RF_OF_CQ:
		event.element.cq = ibqp->send_cq;
		ibqp->send_cq->event_handler(&event, ibqp->send_cq->cq_context);
		break;
	case RF_OF_SRQ:
		event.element.srq = ibqp->srq;
		ibqp->srq->event_handler(&event, ibqp->srq->srq_context);
		break;
	case RF_OF_LINK:
		raise_on_link(ibqp->device, qp->info.port, type);
		break;
	}
}

bool rf_side_claim_link(struct rf_vqp *vqp, const struct rf_binding *binding, u64 window)
{
	/* It guards each rule's links_raised, and link_window with it. */
	static DEFINE_SPINLOCK(lock);
	const struct rf_qp *qp = &container_of(vqp, struct rf_verbs, vqp)->qp;
	u32 link = (qp->dev->ibdev->index * 4 + qp->info.port) % RF_LINK_BITS;
	struct rf_rule_entry *entry = binding->entry;
	bool raised;

	spin_lock(&lock);
	if (window > entry->link_window) {
		entry->link_window = window;
		bitmap_zero(entry->links_raised, RF_LINK_BITS);
	}
	raised = __test_and_set_bit(link, entry->links_raised);
	spin_unlock(&lock);
	return !raised;
}

static void raise_on_links(struct rf_rule_entry *entry, u64 now)
{
	const struct rf_device *dev;
	struct rf_item item = {};
	u32 port;

	rf_for_each_link(dev, port) {
		struct rf_qp_info link = {};

		rf_device_describe(dev, port, &link);
		if (dev->leaving ||
		    !rf_selection_matches_link(&entry->rule.selection, dev->name, port) ||
		    !rf_rule_entry_fires(entry, &entry->call.state, &link, RF_AT_LINK_TIMER, &item,
					 now))
			continue;
		rf_rule_entry_record(entry, &link, RDMAFAULT_PLANE_VERBS, &item);
		raise_on_link(dev->ibdev, port, rf_plan_fault(&entry->call, 0, now).effect.event);
	}
}

/* Tries the rules that name nothing but links. They fire whether or not the link has QPs. */
static void tick_links(struct work_struct *work)
{
	u64 now, next = RF_NEVER, window;
	struct rf_rule_entry *entry;
	unsigned long id;

	mutex_lock(&rf_control_lock);
	now = ktime_get_ns();
	xa_for_each(&rf_rules, id, entry) {
		if (entry->rule.form[RDMAFAULT_PLANE_VERBS].points != RF_AT(LINK_TIMER))
			continue;
		window = rf_trigger_window(&entry->rule.triggers, &entry->shared, now, &next);
		if (window && window != entry->link_window)
			raise_on_links(entry, now);
		entry->link_window = window;
	}
	mutex_unlock(&rf_control_lock);
	if (next != RF_NEVER)
		queue_delayed_work(system_dfl_wq, to_delayed_work(work),
				   rf_exact_delay(next - now));
}

static DECLARE_DELAYED_WORK(link_work, tick_links);

void rf_links_tick_soon(void)
{
	mod_delayed_work(system_dfl_wq, &link_work, 0);
}

void rf_links_stop_ticking(void)
{
	cancel_delayed_work_sync(&link_work);
}
