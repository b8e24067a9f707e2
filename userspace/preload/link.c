// SPDX-License-Identifier: GPL-2.0
/* The faults of a whole link: its events, and the states in which "down" and "fatal" keep it. */
#include "library.h"

static u64 port_bit(u32 port)
{
	return 1ULL << port % 64;
}

/* Return: false if the port has already had the rule's event in this window. */
static bool claim_port(struct context *context, const struct rf_rule_entry *entry, u32 port,
		       u64 window)
{
	typeof(context->raised[0]) *raised = &context->raised[entry->serial % SHM_RULES];
	u64 bit = port_bit(port);

	if (raised->serial != entry->serial || window > raised->window)
		*raised = (typeof(*raised)){ entry->serial, window };
	if (raised->ports & bit)
		return false;
	raised->ports |= bit;
	return true;
}

bool rf_side_claim_link(struct rf_vqp *vqp, const struct rf_binding *binding, u64 window)
{
	const struct qp *qp = container_of(vqp, struct qp, vqp);

	return claim_port(qp->context, binding->entry, qp->info.port, window);
}

/* If the module has the rule too, the kernel shows every process the link's state and events. */
static bool acts_here(const struct rf_rule_entry *entry)
{
	return rule_lives(entry->serial) && rf_rule_acts_on_links(&entry->rule) &&
	       entry->slot->id >= SHM_FIRST_ID;
}

/* The caller holds control_lock. Return: the set of enum rf_link_state that rules give the port. */
static u32 port_states(const struct rf_qp_info *link, u64 now, u64 *next)
{
	const struct rf_rule_entry *entry;
	u32 states = 0;

	TAILQ_FOREACH(entry, &rules, node)
		if (acts_here(entry))
			states |= rf_rule_link_state(&entry->rule, &entry->slot->shared, link, now,
						     next);
	return states;
}

static void raise_on_port(struct context *context, enum ibv_event_type type, u32 port)
{
	if (context->async.injected_fd >= 0)
		event_raise(context, type, NULL, port);
}

static void fire_on_port(struct context *context, const struct rf_qp_info *link, u64 now, u64 *next)
{
	struct rf_rule_entry *entry;

	TAILQ_FOREACH(entry, &rules, node) {
		const struct rf_rule *rule = &entry->rule;
		u64 window;

		if (!acts_here(entry) || (rf_rule_event(rule) && context->async.injected_fd < 0))
			continue;
		window = rf_trigger_window(&rule->triggers, &entry->slot->shared, now, next);
		if (!window || !rf_selection_matches_qp(&rule->selection, link) ||
		    !claim_port(context, entry, link->port, window) ||
		    !binding_triggers(&entry->call.engine, now))
			continue;
		rule_count_fault(entry);
		if (rf_rule_event(rule))
			raise_on_port(context, rule->argument, link->port);
	}
}

/* Rules may overlap, so an event comes only when the state that they give together changes. */
static void set_down(struct context *context, u32 port, bool down)
{
	struct ibv_port_attr real = {};

	if (down == !!(context->ports_down & port_bit(port)))
		return;
	context->ports_down ^= port_bit(port);
	if (down)
		raise_on_port(context, IBV_EVENT_PORT_ERR, port);
	else if (REAL(ibv_query_port, context->ibv)(context->ibv, port, (void *)&real) ||
		 real.state == IBV_PORT_ACTIVE)
		raise_on_port(context, IBV_EVENT_PORT_ACTIVE, port);
}

static bool has_link_work(const struct context *context)
{
	const struct rf_rule_entry *entry;

	TAILQ_FOREACH(entry, &rules, node)
		if (acts_here(entry))
			return true;
	return context->ports_down || context->fatal;
}

/* Tries the rules that act on whole links. They fire whether or not a link has QPs. */
void link_timer_expired(struct timer *timer)
{
	struct context *context = container_of(timer, struct context, timer);
	u64 now = monotonic_ns(), next = RF_NEVER;
	struct ibv_device_attr device;
	struct rf_qp_info link;
	bool fatal = false;

	info_init(&link, context);
	pthread_mutex_lock(&control_lock);
	if (!has_link_work(context) || REAL(ibv_query_device, context->ibv)(context->ibv, &device))
		device.phys_port_cnt = 0;
	for (link.port = 1; link.port <= device.phys_port_cnt; link.port++) {
		u32 states = port_states(&link, now, &next);

		fire_on_port(context, &link, now, &next);
		set_down(context, link.port, states & RF_LINK_DOWN);
		fatal |= states & RF_LINK_FATAL;
	}
	if (fatal && !context->fatal)
		raise_on_port(context, IBV_EVENT_DEVICE_FATAL, 1);
	context->fatal = fatal;
	pthread_mutex_unlock(&control_lock);
	timer_arm(timer, max(next, now + RF_TICK_MIN_NS));
}

/* These are the IBTA's physical port states. */
#define PHYS_STATE_POLLING 2
#define PHYS_STATE_DISABLED 3

static void show_if_down(const struct context *context, u8 port, struct ibv_port_attr *attr)
{
	struct rf_qp_info link;
	u64 next = RF_NEVER;

	info_init(&link, context);
	link.port = port;
	pthread_mutex_lock(&control_lock);
	if (port_states(&link, monotonic_ns(), &next) & RF_LINK_DOWN) {
		attr->state = IBV_PORT_DOWN;
		attr->phys_state = attr->link_layer == IBV_LINK_LAYER_ETHERNET ?
				   PHYS_STATE_DISABLED : PHYS_STATE_POLLING;
	}
	pthread_mutex_unlock(&control_lock);
}

int query_port(struct ibv_context *ibv, u8 port, struct ibv_port_attr *attr, size_t size)
{
	const struct context *context = find(ibv);
	int err = context->real.query_port(ibv, port, attr, size);

	if (!err)
		show_if_down(context, port, attr);
	return err;
}

/* Programs that use dlsym(), such as NCCL, call this one. It does not go through the op above. */
#undef ibv_query_port

EXPORT int ibv_query_port(struct ibv_context *ibv, uint8_t port,
			  struct _compat_ibv_port_attr *attr)
{
	int err = REAL(ibv_query_port, ibv)(ibv, port, attr);
	const struct context *context = find(ibv);

	if (!err && context)
		show_if_down(context, port, (struct ibv_port_attr *)attr);
	return err;
}
