// SPDX-License-Identifier: GPL-2.0
/* The faults of a whole link: its events, and the states in which "down" and "fatal" keep it. */
#include <linux/slab.h>

#include "async.h"
#include "cm.h"
#include "common/global.h"
#include "common/ruleset.h"
#include "ops.h"

/* Handlers may call verbs, so events are delivered by a work item that holds none of our locks. */
struct link_event {
	struct llist_node node;
	struct ib_event event;
	bool ends_down;			/* It is a PORT_ACTIVE that ends a "down". */
};

static LLIST_HEAD(link_events);

/* ib_dispatch_event() passes this event on only if the GID table has really changed. */
static void deliver_gid_change(struct ib_event *event)
{
	struct ib_event_handler *handler;

	down_read(&event->device->event_handler_rwsem);
	list_for_each_entry(handler, &event->device->event_handler_list, list)
		handler->handler(handler, event);
	up_read(&event->device->event_handler_rwsem);
}

static bool port_is_inactive(const struct ib_event *event)
{
	struct ib_port_attr attr = {};
	struct ib_device *ibdev = event->device;

	return !rf_real_op(ibdev, query_port)(ibdev, event->element.port_num, &attr) &&
	       attr.state != IB_PORT_NOP && attr.state != IB_PORT_ACTIVE;
}

static void deliver_events(struct work_struct *work)
{
	struct llist_node *oldest = llist_reverse_order(llist_del_all(&link_events));
	struct link_event *pending, *next;

	llist_for_each_entry_safe(pending, next, oldest, node) {
		if (pending->event.event == IB_EVENT_GID_CHANGE)
			deliver_gid_change(&pending->event);
		else if (!pending->ends_down || !port_is_inactive(&pending->event))
			ib_dispatch_event(&pending->event);
		kfree(pending);
	}
}

static DECLARE_WORK(event_work, deliver_events);

static void queue_event(struct rf_device *dev, u32 port, enum ib_event_type type, bool ends_down)
{
	/* A ULP that misses the end of a "down" would never use the port again. */
	struct link_event *pending = kzalloc(sizeof(*pending), GFP_NOIO | __GFP_NOFAIL);

	pending->event.device = dev->ibdev;
	pending->event.element.port_num = port ?: rdma_start_port(dev->ibdev);
	pending->event.event = type;
	pending->ends_down = ends_down;
	llist_add(&pending->node, &link_events);
	queue_work(system_dfl_wq, &event_work);
}

void rf_raise_link_event(struct rf_device *dev, u32 port, u32 type)
{
	if (rf_event_is_of_cm(type))
		rf_cm_raise(dev, port, NULL, type);
	else
		queue_event(dev, port, type, false);
}

/* Call this before a device goes, when it is marked as leaving and its QPs are closed. */
void rf_links_flush_events(void)
{
	flush_work(&event_work);
}

int rf_query_port(struct ib_device *ibdev, RF_PORT_NUM port_num, struct ib_port_attr *attr)
{
	u32 port = port_num;
	int cookie = srcu_read_lock(&rf_sleepers);
	int err = rf_real_op(ibdev, query_port)(ibdev, port, attr);
	const struct rf_device *dev;

	rcu_read_lock();
	dev = rf_device_find(ibdev);
	if (!err && dev && port < RF_PORTS_MAX && test_bit(port, dev->ports_down)) {
		attr->state = IB_PORT_DOWN;
		attr->phys_state = rdma_protocol_ib(ibdev, port) ? IB_PORT_PHYS_STATE_POLLING :
								   IB_PORT_PHYS_STATE_DISABLED;
	}
	rcu_read_unlock();
	srcu_read_unlock(&rf_sleepers, cookie);
	return err;
}

/* A rule is tried on each link once in each window. Return: whether the rule is armed anew. */
static bool opens_window(struct rf_rule_entry *entry, u64 now, u64 *next)
{
	u64 window = rf_trigger_window(&entry->rule.triggers, &entry->shared, now, next);
	bool opens = window && window != entry->link_window;

	entry->link_window = window;
	return opens;
}

static void fire_on_links(struct rf_rule_entry *entry, u64 now)
{
	struct rf_device *dev;
	u32 port;

	rf_for_each_link(dev, port) {
		struct rf_qp_info link = {};

		rf_device_describe(dev, port, &link);
		if (dev->leaving ||
		    (link.is_hardware && rf_rule_raises(&entry->rule, RF_CM_DEVICE_REMOVAL)) ||
		    !rf_selection_matches_link(&entry->rule.selection, dev->name, port) ||
		    !rf_rule_entry_fires_at(entry, &entry->link_trigger, now))
			continue;
		rf_rule_entry_record(entry, &link, RDMAFAULT_PLANE_VERBS, &(struct rf_item){});
		if (rf_rule_event(&entry->rule))
			rf_raise_link_event(dev, port, entry->rule.argument);
	}
}

/* Rules may overlap, so an event comes only when the state that they give together changes. */
static void update_states(struct rf_device *dev, u64 now, u64 *next)
{
	const struct rf_rule_entry *entry;
	bool fatal = false;
	unsigned long id;
	u32 port;

	rdma_for_each_port(dev->ibdev, port) {
		struct rf_qp_info link = {};
		u32 states = 0;
		bool down;

		rf_device_describe(dev, port, &link);
		xa_for_each(&rf_rules, id, entry)
			states |= rf_rule_link_state(&entry->rule, &entry->shared, &link, now,
						     next);
		fatal |= states & RF_LINK_FATAL;
		down = states & RF_LINK_DOWN;
		if (port >= RF_PORTS_MAX || down == test_bit(port, dev->ports_down))
			continue;
		change_bit(port, dev->ports_down);
		queue_event(dev, port, down ? IB_EVENT_PORT_ERR : IB_EVENT_PORT_ACTIVE, !down);
	}
	if (fatal && !dev->fatal)
		rf_raise_link_event(dev, 0, IB_EVENT_DEVICE_FATAL);
	dev->fatal = fatal;
}

static void tick_links(struct work_struct *work)
{
	mutex_lock(&rf_control_lock);
	rf_links_tick();
	mutex_unlock(&rf_control_lock);
}

static DECLARE_DELAYED_WORK(link_work, tick_links);

/* Tries the rules that act on whole links. They fire whether or not a link has QPs. */
void rf_links_tick(void)
{
	u64 now = ktime_get_ns(), next = RF_NEVER;
	struct rf_rule_entry *entry;
	struct rf_device *dev;
	unsigned long id;

	lockdep_assert_held(&rf_control_lock);
	xa_for_each(&rf_rules, id, entry)
		if (rf_rule_acts_on_links(&entry->rule) && opens_window(entry, now, &next))
			fire_on_links(entry, now);
	list_for_each_entry(dev, &rf_devices, node)
		if (!dev->leaving)
			update_states(dev, now, &next);
	if (next != RF_NEVER)
		mod_delayed_work(system_dfl_wq, &link_work, rf_exact_delay(next - now));
}

void rf_links_stop_ticking(void)
{
	cancel_delayed_work_sync(&link_work);
}
