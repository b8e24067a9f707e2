// SPDX-License-Identifier: GPL-2.0
#include "core/packet/pfc.h"
#include "rule.h"

/*
 * Counts one match of an armed "pause" rule. If the triggers fire, a pause begins, which ends with
 * the rule at the latest. Return: true if the port is paused.
 */
bool rf_switch_port_match_pause(struct rf_switch_port *port, const struct rf_rule *rule,
				struct rf_trigger_shared *shared, struct rf_trigger_state *state,
				u64 now)
{
	const u64 *value = rule->triggers.value;
	u64 next = RF_NEVER, end = now + rule->argument;
	u64 period = rf_trigger_window(&rule->triggers, shared, now, &next);

	if (rf_switch_port_is_paused(port, now))
		return true;
	if ((value[RF_TRIG_PERIOD] && period <= port->paused_period) ||
	    !rf_trigger_fires(&rule->triggers, shared, state))
		return false;
	port->paused_period = period;
	WRITE_ONCE(port->free_at, min(end, rf_trigger_end(&rule->triggers, shared)));
	return true;
}

/* Return: the nanoseconds that @bytes take at the rule's rate, rounded up. */
u64 rf_switch_port_time(const struct rf_rule *rule, u32 bytes)
{
	return rf_transmit_ns(bytes, rule->argument);
}

static u64 share_of(u64 whole, u32 ppb)
{
	return rf_scale(whole, div64_u64((u64)ppb * U32_MAX, RF_CERTAIN));
}

/* Return: the bytes in the buffer at the fill level that @option gives. */
u32 rf_switch_port_level(const struct rf_rule *rule, enum rf_option option)
{
	return div64_u64(rule->option[RF_OPT_BUFFER] * rule->option[option], RF_CERTAIN);
}

/* Return: whether a packet that finds the buffer above the level of "ecn" gets a CE mark. */
bool rf_switch_port_marks(const struct rf_rule *rule, const struct rf_trigger_state *state)
{
	u32 random = rf_trigger_random(&rule->triggers, state, RF_DRAW_ACTION);

	return rf_option_given(rule, RF_OPT_ECN) &&
	       rf_scale(RF_CERTAIN, random) < (u64)rf_option_or(rule, RF_OPT_MARK, RF_CERTAIN);
}

/*
 * Adds a frame of @bytes to the buffer of a "rate" rule, and sets @marks if it is to get a CE mark.
 * The buffer's fill is kept as the time that it takes to drain. An idle port accepts a frame even
 * if its buffer is smaller. Return: when the frame leaves, or RF_NEVER if it does not fit.
 */
u64 rf_switch_port_enqueue(struct rf_switch_port *port, const struct rf_rule *rule,
			   const struct rf_trigger_state *state, u32 bytes, u64 now, bool *marks)
{
	u64 capacity = rf_switch_port_time(rule, rule->option[RF_OPT_BUFFER]);
	u64 fill = port->free_at - min(port->free_at, now);
	u64 own = rf_switch_port_time(rule, bytes);

	if (fill && fill + own > capacity)
		return RF_NEVER;
	*marks = fill > share_of(capacity, rule->option[RF_OPT_ECN]) &&
		 rf_switch_port_marks(rule, state);
	port->free_at = now + fill + own;
	return port->free_at;
}
