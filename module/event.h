/* SPDX-License-Identifier: GPL-2.0 */
/* The stream of events. They may be raised in any context. */
#ifndef RF_EVENT_H
#define RF_EVENT_H

#include "core/packet/retx.h"
#include "ruleset.h"

int rf_event_init(void);
void rf_event_stop(void);
void rf_event_exit(void);
u64 rf_event_settled_seq(void);

bool rf_event_wanted(void);
void rf_event_fault(const struct rf_qp_info *qp, const struct rf_armed *armed,
		    enum rdmafault_plane plane, const struct rf_item *item);
void rf_event_episode(const struct rf_qp_info *qp, const struct rf_episode *episode);
void rf_event_state(const struct rf_qp_info *qp, bool closed);

#endif
