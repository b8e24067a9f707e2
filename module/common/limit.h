/* SPDX-License-Identifier: GPL-2.0 */
/* The limits on everything that the module allocates. */
#ifndef RF_COMMON_LIMIT_H
#define RF_COMMON_LIMIT_H

#include <linux/atomic.h>

#define RF_EVENTS_MAX 4096

enum rf_limit_id {
	RF_LIMIT_RULES,
	RF_LIMIT_QPS,
	RF_LIMIT_CLOSED_QPS,
	RF_LIMIT_CONNECTION_ENDS,
	RF_LIMIT_BINDINGS,
	RF_LIMIT_HELD_PACKET_BYTES,
	RF_LIMIT_HELD_REQUESTS,
	RF_LIMIT_EVENTS,
	RF_LIMIT_CAPTURE_BYTES,
	RF_LIMIT_COUNT
};

struct rf_limit {
	const char *name;
	unsigned long max;
	atomic_long_t used;
	atomic_long_t hits;
};

extern struct rf_limit rf_limits[RF_LIMIT_COUNT];

static inline unsigned long rf_limit_max(enum rf_limit_id id)
{
	return READ_ONCE(rf_limits[id].max);
}

static inline unsigned long rf_limit_used(enum rf_limit_id id)
{
	return atomic_long_read(&rf_limits[id].used);
}

/* A failed allocation counts as a hit too, because its effect on the user is the same. */
static inline void rf_limit_hit(enum rf_limit_id id)
{
	atomic_long_inc(&rf_limits[id].hits);
}

/* A false result counts as a hit. Racing callers may all pass, and exceed the limit slightly. */
static inline bool rf_limit_allows(enum rf_limit_id id, unsigned long amount)
{
	if (rf_limit_used(id) + amount <= rf_limit_max(id))
		return true;
	rf_limit_hit(id);
	return false;
}

static inline void rf_limit_charge(enum rf_limit_id id, long amount)
{
	atomic_long_add(amount, &rf_limits[id].used);
}

#endif
