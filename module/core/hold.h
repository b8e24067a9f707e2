/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A hold is a FIFO of work requests. Each leaves at its due time or after the one
 * before it, whichever is later. The owner locks it, and lets one thread at a time release:
 *
 *	while ((held = rf_hold_take(hold, now))) {
 *		unlock; hand it on; lock;
 *	}
 *
 * The hold is busy until rf_hold_take() returns NULL, because an entry is still being handed on.
 */
#ifndef RF_CORE_HOLD_H
#define RF_CORE_HOLD_H

#include "base.h"

/* Nothing is held longer than this for one fault. */
#define RF_HOLD_MAX_NS (60ULL * NSEC_PER_SEC)

struct rf_held {
	struct rf_held *next;
	u64 due;
	u32 rule_id;		/* It is 0 if the entry only waits behind others. */
};

struct rf_hold {
	struct rf_held *head;
	struct rf_held *tail;
	u32 count;
	bool busy;
};

bool rf_hold_add(struct rf_hold *hold, struct rf_held *held);
struct rf_held *rf_hold_take(struct rf_hold *hold, u64 now);
void rf_hold_expedite(struct rf_hold *hold, bool (*rule_is_active)(u32 id));

#endif
