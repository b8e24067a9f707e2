/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The switch port that a "pause" or "rate" rule plays, for all of its QPs
 * together. It holds no packets: it says when each may leave. The caller
 * serialises the functions that change it.
 */
#ifndef RF_CORE_PACKET_SWITCH_PORT_H
#define RF_CORE_PACKET_SWITCH_PORT_H

#include "core/rule/rule.h"

struct rf_switch_port {
	u64 free_at;		/* when the pause ends, or the last packet has been sent */
	u64 paused_period;	/* the last in which a pause began */
};

static inline bool rf_switch_port_is_paused(const struct rf_switch_port *port, u64 now)
{
	return now < READ_ONCE(port->free_at);
}

bool rf_switch_port_stops(struct rf_switch_port *port, const struct rf_rule *rule,
			  struct rf_trigger_shared *shared, struct rf_trigger_state *state, u64 now);

u64 rf_switch_port_time(const struct rf_rule *rule, u32 bytes);
u64 rf_switch_port_enqueue(struct rf_switch_port *port, const struct rf_rule *rule,
			   const struct rf_trigger_state *state, u32 bytes, u64 now, bool *marks);

#endif
