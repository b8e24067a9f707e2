/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How long a QP stalls, and how long it takes to recover from a fault. The module
 * and the library keep this for the controller. Times are by the monotonic clock.
 *
 * A QP's traffic takes several paths, which stop independently. A fault puts
 * one path some steps behind: those up to the packet or request that it took.
 * The QP has recovered when no path is behind. An ACK that was already on its
 * way is therefore no recovery.
 */
#ifndef RF_CORE_RULE_PROGRESS_H
#define RF_CORE_RULE_PROGRESS_H

#include "rule.h"

enum rf_path {
	RF_PATH_ACKS,		/* PSNs of its own requests, as they are acknowledged */
	RF_PATH_INBOUND,	/* PSNs of the peer's requests; or unreliable packets received */
	RF_PATH_OUTBOUND,	/* its responses; or unreliable packets sent */
	RF_PATH_SENDS,		/* completions of signalled sends */
	RF_PATH_RECEIVES,	/* completions of receives */
	RF_PATH_ANY,		/* all of these; for a fault that takes no packet or request */
	RF_PATHS
};

struct rf_path_state {
	u64 waiting_since;	/* 0 unless work is outstanding; else since its last step */
	u32 behind;		/* steps, to get past the last fault */
	u32 behind_first;	/* and past the oldest fault that it has not got past */
	u32 first_rule;		/* of that fault */
};

struct rf_progress {
	struct rf_path_state paths[RF_PATHS];
	u64 carried;
	u64 first_step;
	u64 longest_stall;
	u64 longest_recovery;
	u64 last_fault;
	u64 rule_end;		/* these two are of the rule that made the last fault */
	u32 rule;
	u32 survived_rule;
};

/* A rule that has just fired. */
struct rf_fault {
	const struct rf_rule *rule;
	const struct rf_trigger_shared *shared;
	u32 rule_id;
};

/* A QP's current connection. A QP that is reset and initialised again begins another. */
struct rf_lifetime {
	u64 began;
	u64 ended;		/* it failed, or its owner began to tear it down */
	u32 failures;		/* of all its connections */
	bool failed;
};

void rf_progress_await(struct rf_progress *progress, enum rf_path path, u64 since);
void rf_progress_advance(struct rf_progress *progress, enum rf_path path, u32 steps, u64 now);
void rf_progress_hit(struct rf_progress *progress, enum rf_path path, u32 steps,
		     const struct rf_fault *fault, u64 now);
void rf_progress_restart(struct rf_progress *progress);
void rf_progress_summarise(const struct rf_progress *progress, u64 values[__RDMAFAULT_P_COUNT]);

/* At verbs. @outstanding counts the signalled sends that have not completed. */
void rf_progress_hit_verb(struct rf_progress *progress, const struct rf_item *item,
			  u32 outstanding, const struct rf_fault *fault, u64 now);
void rf_progress_complete(struct rf_progress *progress, enum rdmafault_dir dir, u32 outstanding,
			  u64 now);

/* Recovery is timed from the last fault, or from the end of its rule if that has come. */
static inline u64 rf_recovery_time(u64 last_fault, u64 rule_end, u64 now)
{
	u64 start = rule_end > last_fault && rule_end <= now ? rule_end : last_fault;

	return now > start ? now - start : 0;
}

/* So that a new experiment is not shown the records of an earlier one. */
static inline void rf_progress_forget_longest(struct rf_progress *progress)
{
	progress->longest_stall = 0;
	progress->longest_recovery = 0;
}

/* Only the first end counts: the errors that follow a teardown are part of it. */
static inline void rf_lifetime_end(struct rf_lifetime *lifetime, bool failed, u64 now)
{
	if (lifetime->ended)
		return;
	lifetime->ended = now;
	lifetime->failed = failed;
	lifetime->failures += failed;
}

static inline void rf_lifetime_begin(struct rf_lifetime *lifetime, u64 now)
{
	*lifetime = (struct rf_lifetime){ .began = now, .failures = lifetime->failures };
}

static inline void rf_lifetime_summarise(const struct rf_lifetime *lifetime,
					 u64 values[__RDMAFAULT_P_COUNT])
{
	values[RDMAFAULT_P_BEGAN] = lifetime->began;
	values[RDMAFAULT_P_ENDED] = lifetime->ended;
	values[RDMAFAULT_P_FAILURES] = lifetime->failures;
}

#endif
