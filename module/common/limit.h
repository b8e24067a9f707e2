/* SPDX-License-Identifier: GPL-2.0 */
/* The limits on everything that the module allocates. */
#ifndef RF_COMMON_LIMIT_H
#define RF_COMMON_LIMIT_H

#include <linux/atomic.h>
#include <linux/bottom_half.h>
#include <linux/percpu_counter.h>
#include <linux/sizes.h>

#define RF_EVENTS_MAX 4096
/* A CPU adds to the shared count of held bytes when its own count has changed by this much. */
#define RF_HELD_BYTES_BATCH SZ_128K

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
/* Every held packet changes RF_LIMIT_HELD_PACKET_BYTES, so that limit counts here, not in @used. */
extern struct percpu_counter rf_held_bytes;

int rf_limits_init(void);
void rf_limits_exit(void);

static inline unsigned long rf_limit_max(enum rf_limit_id id)
{
	return READ_ONCE(rf_limits[id].max);
}

static inline unsigned long rf_limit_used(enum rf_limit_id id)
{
	if (id == RF_LIMIT_HELD_PACKET_BYTES)
		return percpu_counter_sum_positive(&rf_held_bytes);
	return atomic_long_read(&rf_limits[id].used);
}

/* A failed allocation counts as a hit too, because its effect on the user is the same. */
static inline void rf_limit_hit(enum rf_limit_id id)
{
	atomic_long_inc(&rf_limits[id].hits);
}

/* The counts of all CPUs are summed only if they could change the answer, close to the limit. */
static inline bool rf_limit_has_room(enum rf_limit_id id, unsigned long amount)
{
	s64 max;

	if (id != RF_LIMIT_HELD_PACKET_BYTES)
		return rf_limit_used(id) + amount <= rf_limit_max(id);
	max = min_t(u64, rf_limit_max(id), S64_MAX / 2);
	return __percpu_counter_compare(&rf_held_bytes, max - amount, RF_HELD_BYTES_BATCH) <= 0;
}

/* A false result counts as a hit. Racing callers may all pass, and exceed the limit slightly. */
static inline bool rf_limit_allows(enum rf_limit_id id, unsigned long amount)
{
	if (rf_limit_has_room(id, amount))
		return true;
	rf_limit_hit(id);
	return false;
}

static inline void rf_limit_charge(enum rf_limit_id id, long amount)
{
	if (id != RF_LIMIT_HELD_PACKET_BYTES) {
		atomic_long_add(amount, &rf_limits[id].used);
		return;
	}
	/* In older kernels, a hook that interrupted this addition could lose its own. */
	local_bh_disable();
	percpu_counter_add_batch(&rf_held_bytes, amount, RF_HELD_BYTES_BATCH);
	local_bh_enable();
}

#endif
