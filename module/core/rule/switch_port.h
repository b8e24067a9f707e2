/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A "pause" or "rate" rule models one switch port, which all of its QPs share. The port holds no
 * packets: it only says when each may leave. The caller serialises the functions that change it.
 */
#ifndef RF_CORE_RULE_SWITCH_PORT_H
#define RF_CORE_RULE_SWITCH_PORT_H

#include "rule.h"

struct rf_switch_port {
	u64 free_at;		/* The pause ends, or the last packet leaves, at this time. */
	u64 paused_period;	/* The last pause began in this period. */
};

static inline bool rf_switch_port_is_paused(const struct rf_switch_port *port, u64 now)
{
	return now < READ_ONCE(port->free_at);
}

bool rf_switch_port_match_pause(struct rf_switch_port *port, const struct rf_rule *rule,
				struct rf_trigger_shared *shared, struct rf_trigger_state *state,
				u64 now);

u64 rf_switch_port_time(const struct rf_rule *rule, u32 bytes);
u64 rf_switch_port_enqueue(struct rf_switch_port *port, const struct rf_rule *rule,
			   const struct rf_trigger_state *state, u32 bytes, u64 now, bool *marks);

#endif
