/* SPDX-License-Identifier: GPL-2.0 */
/* The switch port of a "rate" rule that has "pfc". */
#ifndef RF_WIRE_PORT_H
#define RF_WIRE_PORT_H

#include "common/ruleset.h"
#include "tap.h"

enum rf_admission { RF_PORT_SENDS, RF_PORT_QUEUES, RF_PORT_IS_FULL };

/* These need rf_control_lock. */
int rf_port_create(struct rf_rule_entry *entry);
void rf_port_destroy(struct rf_port *port);
void rf_ports_release_tap(struct rf_tap *tap);
void rf_ports_forget(const struct rf_pfc *pfc);

void rf_ports_wake(bool all);

/* The hooks call these, with the flow's lock. */
enum rf_admission rf_port_admit(struct rf_port *port, const struct rf_frame *frame, u64 now,
				u32 *fill);
struct rf_pfc *rf_port_enqueue(struct rf_port *port, struct rf_flow *flow,
			       const struct rf_frame *frame, u64 now);
void rf_flow_hold(struct rf_packet_queue *queue, struct rf_flow *flow, struct sk_buff *skb,
		  enum rf_hold_mode mode, u64 due, u32 rule_id);

static inline bool rf_fifo_is_in_port(const struct rf_flow_fifo *fifo,
				      const struct rf_packet_queue *queue)
{
	return fifo->port_count && fifo->port_hook == queue;
}

#endif
