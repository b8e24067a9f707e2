// SPDX-License-Identifier: GPL-2.0
/* Faults that need no work request: QPs moved to ERR, and asynchronous events. */
#include "common/compat.h"
#include "common/global.h"
#include "common/qp.h"
#include "call.h"
#include "ops.h"

/* However short a rule's period. */
#define TICK_MIN_NS NSEC_PER_MSEC
/* An iWARP QP gets to RTS inside its driver, so it must be asked. */
#define IWARP_POLL_NS (50 * NSEC_PER_MSEC)

static_assert(IB_EVENT_CQ_ERR == 0 && IB_EVENT_CLIENT_REREGISTER == 17);

/* Not through the wrapper, which would wait for the mutex that the caller holds. */
bool rf_move_to_error(struct rf_qp *qp)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };

	if (qp->dev->real.modify_qp(qp->ibqp, &attr, IB_QP_STATE, NULL))
		return false;
	rf_qp_note_error(qp, true);
	rf_qp_set_state(qp, RDMAFAULT_STATE_ERR);
	return true;
}

static void raise_on_link(struct ib_device *ibdev, u32 port, enum ib_event_type type)
{
	ib_dispatch_event(&(struct ib_event){
		.device = ibdev,
		.element.port_num = port ?: rdma_start_port(ibdev),
		.event = type,
	});
}

/* As a driver would. From the QP's work, which keeps the ib_qp, and so its CQs and SRQ. */
void rf_raise_event(struct rf_qp *qp, enum ib_event_type type)
{
	struct ib_event event = { .device = qp->ibqp->device, .event = type };
	struct ib_qp *ibqp = qp->ibqp;

	if (rf_async_events[type].fails_qp)
		rf_move_to_error(qp);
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

/* Many QPs share a link, which gets the event once. */
static bool link_had_it(struct rf_qp *qp, struct rf_rule_entry *entry, u64 window)
{
	static DEFINE_SPINLOCK(lock);	/* guards links_raised, and link_window with it */
	u32 link = (qp->dev->ibdev->index * 4 + qp->info.port) % RF_LINK_BITS;
	bool had;

	if (entry->rule.action != RF_ACT_EVENT ||
	    rf_async_events[entry->rule.argument].scope != RF_OF_LINK)
		return false;
	spin_lock(&lock);
	if (window > entry->link_window) {
		entry->link_window = window;
		bitmap_zero(entry->links_raised, RF_LINK_BITS);
	}
	had = __test_and_set_bit(link, entry->links_raised);
	spin_unlock(&lock);
	return had;
}

/* Return: the next rule whose moment has come for the QP and that fires, or NULL. */
static const struct rf_rule *next_moment(struct rf_qp *qp, u64 now, u64 *next)
{
	struct rf_item item = { .state = READ_ONCE(qp->info.state) };
	struct rf_rule_list *rules = &qp->verbs_rules;
	struct rf_binding *binding;

	if (item.state == RDMAFAULT_STATE_RESET || item.state > RDMAFAULT_STATE_RTS)
		return NULL;
	list_for_each_entry(binding, &rules->bindings, node) {
		struct rf_rule_entry *entry = binding->entry;
		u64 window;

		if (!rf_rule_takes(&entry->rule, &qp->info, RF_AT_TIMER, &item))
			continue;
		window = rf_trigger_window(&entry->rule.triggers, &entry->shared, now, next);
		if (!window || window == binding->window)
			continue;
		binding->window = window;
		if (link_had_it(qp, entry, window) ||
		    !rf_binding_fires(rules, binding, RF_AT_TIMER, &item, now))
			continue;
		rf_qp_record_fault(rules, binding, &item);
		return &entry->rule;
	}
	return NULL;
}

/* From the QP's work. Return: when to come again. */
u64 rf_verbs_tick(struct rf_qp *qp)
{
	u64 now = ktime_get_ns(), next = RF_NEVER;

	if (qp->info.transport == RDMAFAULT_TRANSPORT_IWARP &&
	    READ_ONCE(qp->info.state) < RDMAFAULT_STATE_RTS) {
		rf_qp_query_state(qp, qp->ibqp);
		next = now + IWARP_POLL_NS;
	}
	for (;;) {
		enum rf_action action = RF_ACT_COUNT;
		const struct rf_rule *rule;
		u32 event = 0;

		spin_lock_irq(&qp->verbs_rules.lock);
		rule = next_moment(qp, now, &next);
		if (rule) {
			action = rule->action;
			event = rule->argument;
		}
		spin_unlock_irq(&qp->verbs_rules.lock);

		if (action == RF_ACT_EVENT)
			rf_raise_event(qp, event);
		else if (action == RF_ACT_QP_ERROR)
			rf_move_to_error(qp);
		else
			return max(next, now + TICK_MIN_NS);
	}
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
		    !rf_selection_takes_link(&entry->rule.selection, dev->name, port) ||
		    !rf_rule_entry_fires(entry, &entry->call_state, &link, RF_AT_LINK_TIMER, &item,
					 now))
			continue;
		rf_rule_entry_record(entry, &link, RDMAFAULT_PLANE_VERBS, &item);
		raise_on_link(dev->ibdev, port, entry->rule.argument);
	}
}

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

/* After the rules have changed. */
void rf_links_tick_soon(void)
{
	mod_delayed_work(system_dfl_wq, &link_work, 0);
}

void rf_links_stop_ticking(void)
{
	cancel_delayed_work_sync(&link_work);
}
