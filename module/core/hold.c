// SPDX-License-Identifier: GPL-2.0
#include "hold.h"

/* Return: true if the hold was idle, so that the owner must now set its timer. */
bool rf_hold_add(struct rf_hold *hold, struct rf_held *held)
{
	bool was_idle = !hold->head && !hold->busy;

	held->next = NULL;
	if (hold->head)
		hold->tail->next = held;
	else
		hold->head = held;
	hold->tail = held;
	hold->count++;
	return was_idle;
}

/* With RF_NEVER for @now, everything is due. */
struct rf_held *rf_hold_take(struct rf_hold *hold, u64 now)
{
	struct rf_held *held = hold->head;

	hold->busy = held && held->due <= now;
	if (!hold->busy)
		return NULL;
	hold->head = held->next;
	hold->count--;
	return held;
}

/* Makes the entries of rules that have ended due now, or all entries if @rule_is_active is NULL. */
void rf_hold_expedite(struct rf_hold *hold, bool (*rule_is_active)(u32 id))
{
	struct rf_held *held;

	for (held = hold->head; held; held = held->next)
		if (held->due && !(rule_is_active && rule_is_active(held->rule_id)))
			held->due = 0;
}
