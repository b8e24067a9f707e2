// SPDX-License-Identifier: GPL-2.0
/* The events of a link. Only the timer thread comes here, so context->raised needs no lock. */
#include "library.h"

/* Return: false if the port has already had the rule's event in this window. */
static bool claim_port(struct context *context, const struct rf_rule_entry *entry, u32 port,
		       u64 window)
{
	typeof(context->raised[0]) *raised = &context->raised[entry->serial % SHM_RULES];
	u64 bit = 1ULL << port % 64;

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

static void raise_on_ports(struct context *context, struct rf_rule_entry *entry, u64 window,
			   u64 now)
{
	struct ibv_device_attr device;
	struct rf_qp_info link;
	struct rf_item item = {};

	if (ibv_query_device(context->ibv, &device))
		return;
	info_init(&link, context);
	for (link.port = 1; link.port <= device.phys_port_cnt; link.port++) {
		if (!rf_selection_matches_link(&entry->rule.selection, link.link, link.port) ||
		    !claim_port(context, entry, link.port, window) ||
		    !binding_fires(&entry->call, &link, RF_AT_LINK_TIMER, &item, now))
			continue;
		entry->slot->fired++;
		event_raise(context, rf_plan_fault(&entry->call, 0, now).effect.event, NULL,
			    link.port);
	}
}

/* Tries the rules that name nothing but links. They fire whether or not the link has QPs. */
void link_timer_expired(struct timer *timer)
{
	struct context *context = container_of(timer, struct context, timer);
	u64 now = monotonic_ns(), next = RF_NEVER, window;
	struct rf_rule_entry *entry;

	pthread_mutex_lock(&control_lock);
	TAILQ_FOREACH(entry, &rules, node) {
		if (entry->rule.form[RDMAFAULT_PLANE_VERBS].points != RF_AT(LINK_TIMER))
			continue;
		window = rf_trigger_window(&entry->rule.triggers, &entry->slot->shared, now, &next);
		if (window && context->injected_fd >= 0)
			raise_on_ports(context, entry, window, now);
	}
	pthread_mutex_unlock(&control_lock);
	timer_arm(timer, max(next, now + RF_TICK_MIN_NS));
}
