// SPDX-License-Identifier: GPL-2.0
#include "hold.h"

/* Return: true if the hold was idle, so that the owner must now set its timer. */
bool rf_hold_add(struct rf_hold *hold, struct rf_held *held)
{
	bool was_idle = !rf_hold_blocks(hold);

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

/* Returns what was just taken to the head of the queue. */
void rf_hold_put_back(struct rf_hold *hold, struct rf_held *held)
{
	held->next = hold->head;
	if (!hold->head)
		hold->tail = held;
	hold->head = held;
	hold->count++;
	hold->busy = false;
}

/* Makes the entries of rules that have ended due now, or all entries if @rule_lives is NULL. */
void rf_hold_expedite(struct rf_hold *hold, bool (*rule_lives)(u32 id))
{
	struct rf_held *held;

	for (held = hold->head; held; held = held->next)
		if (held->due && !(rule_lives && rule_lives(held->rule_id)))
			held->due = 0;
}
