/* SPDX-License-Identifier: GPL-2.0 */
/* A FIFO of held entries. Each has a due time, but none leaves before the one ahead of it. */
#ifndef RF_CORE_VERBS_HOLD_H
#define RF_CORE_VERBS_HOLD_H

#include "core/base.h"

struct rf_held {
	struct rf_held *next;
	u64 due;
	u32 rule_id;		/* It is 0 if the entry only waits behind others. */
};

struct rf_hold {
	struct rf_held *head;
	struct rf_held *tail;
	u32 count;
	bool busy;		/* The side is posting the first entry. */
};

static inline void rf_hold_add(struct rf_hold *hold, struct rf_held *held)
{
	held->next = NULL;
	if (hold->head)
		hold->tail->next = held;
	else
		hold->head = held;
	hold->tail = held;
	hold->count++;
}

/* Adds @held before the entry that @link points to. */
static inline void rf_hold_insert(struct rf_hold *hold, struct rf_held **link, struct rf_held *held)
{
	held->next = *link;
	*link = held;
	hold->count++;
}

/* Return: the first entry, or NULL. */
static inline struct rf_held *rf_hold_take(struct rf_hold *hold)
{
	struct rf_held *held = hold->head;

	if (!held)
		return NULL;
	hold->head = held->next;
	hold->count--;
	return held;
}

/* Makes the entries of rules that have ended due now, or all entries if @is_active is NULL. */
static inline void rf_hold_expedite(struct rf_hold *hold, bool (*is_active)(u32 id))
{
	struct rf_held *held;

	for (held = hold->head; held; held = held->next)
		if (held->due && !(is_active && is_active(held->rule_id)))
			held->due = 0;
}

#endif
