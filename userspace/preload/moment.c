// SPDX-License-Identifier: GPL-2.0
/* Faults that need no work request: QPs moved to ERR, and asynchronous events. */
#include "library.h"

/* However short a rule's period. */
#define TICK_MIN_NS NSEC_PER_MSEC

/* Under a posting lock, which keeps the QP, and so its CQ and SRQ. */
void qp_raise_event(struct qp *qp, enum ibv_event_type type)
{
	void *const elements[] = {
		[RF_OF_QP] = qp->ibv, [RF_OF_CQ] = qp->ibv->send_cq, [RF_OF_SRQ] = qp->ibv->srq,
		[RF_OF_LINK] = NULL,
	};

	if (rf_async_events[type].fails_qp)
		qp_move_to_error(qp);
	event_raise(qp->context, type, elements[rf_async_events[type].scope],
		    qp->info.port ?: 1);
}

/* Many QPs share a link, which gets the event once. Only our thread comes here. */
static bool link_had_it(struct context *context, const struct armed *armed, u32 port, u64 window)
{
	typeof(context->raised[0]) *raised = &context->raised[armed->serial % SHM_RULES];
	u64 bit = 1ULL << port % 64;
	bool had;

	if (armed->rule.action != RF_ACT_EVENT ||
	    rf_async_events[armed->rule.argument].scope != RF_OF_LINK)
		return false;
	if (raised->serial != armed->serial || window > raised->window)
		*raised = (typeof(*raised)){ armed->serial, window };
	had = raised->ports & bit;
	raised->ports |= bit;
	return had;
}

static u64 window_of(const struct armed *armed, u64 now, u64 *next)
{
	return rf_trigger_window(&armed->rule.triggers, &armed->posted->shared, now, next);
}

/* Return: the next rule whose moment has come for the QP and that fires, or NULL. */
static const struct rf_rule *next_moment(struct qp *qp, u64 now, u64 *next)
{
	struct rf_item item = { .state = qp->info.state };
	struct binding *binding;

	if (item.state == RDMAFAULT_STATE_RESET || item.state > RDMAFAULT_STATE_RTS)
		return NULL;
	for (binding = qp->bindings; binding; binding = binding->next) {
		struct armed *armed = binding->armed;
		u64 window = rf_rule_takes(&armed->rule, &qp->info, RF_AT_TIMER, &item) ?
			     window_of(armed, now, next) : 0;

		if (!window || window == binding->window)
			continue;
		binding->window = window;
		if (!link_had_it(qp->context, armed, qp->info.port, window) &&
		    armed_fires(armed, &binding->state, &qp->info, RF_AT_TIMER, &item, now)) {
			qp_record_fault(qp, binding, NULL);
			return &armed->rule;
		}
	}
	return NULL;
}

/* Under both posting locks. */
void qp_tick(struct qp *qp)
{
	u64 now = monotonic_ns(), next = RF_NEVER;
	const struct rf_rule *rule;

	pthread_mutex_lock(&qp->lock);
	while ((rule = next_moment(qp, now, &next))) {
		int event = rule->action == RF_ACT_EVENT ? (int)rule->argument : -1;

		pthread_mutex_unlock(&qp->lock);
		if (event < 0)
			qp_move_to_error(qp);
		else
			qp_raise_event(qp, event);
		pthread_mutex_lock(&qp->lock);
	}
	pthread_mutex_unlock(&qp->lock);
	alarm_by(&qp->alarm, max(next, now + TICK_MIN_NS));
}

static void raise_on_ports(struct context *context, struct armed *armed, u64 window, u64 now)
{
	struct ibv_device_attr device;
	struct rf_qp_info link;
	struct rf_item item = {};

	if (ibv_query_device(context->ibv, &device))
		return;
	info_init(&link, context);
	for (link.port = 1; link.port <= device.phys_port_cnt; link.port++) {
		if (!rf_selection_takes_link(&armed->rule.selection, link.link, link.port) ||
		    link_had_it(context, armed, link.port, window) ||
		    !armed_fires(armed, &armed->call_state, &link, RF_AT_LINK_TIMER, &item, now))
			continue;
		armed->posted->fired++;
		event_raise(context, armed->rule.argument, NULL, link.port);
	}
}

/* For the rules that name nothing but links. */
void context_ring(struct alarm *alarm)
{
	struct context *context = container_of(alarm, struct context, alarm);
	u64 now = monotonic_ns(), next = RF_NEVER;
	struct armed *armed;

	pthread_mutex_lock(&control_lock);
	TAILQ_FOREACH(armed, &rules, node) {
		u64 window = armed->rule.form[RDMAFAULT_PLANE_VERBS].points == RF_AT(LINK_TIMER) ?
			     window_of(armed, now, &next) : 0;

		if (window && context->our_events >= 0)
			raise_on_ports(context, armed, window, now);
	}
	pthread_mutex_unlock(&control_lock);
	alarm_by(alarm, max(next, now + TICK_MIN_NS));
}
