/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The module and the library track here how long a QP stalls, and how long it takes to recover
 * from a fault. Times come from the monotonic clock.
 *
 * A QP's traffic takes several paths, which stop independently. A fault puts
 * one path some steps behind: those up to the packet or request that it hit.
 * The QP has recovered when no path is behind. An ACK that was already on its
 * way is therefore no recovery.
 */
#ifndef RF_CORE_RULE_PROGRESS_H
#define RF_CORE_RULE_PROGRESS_H

#include "rule.h"

enum rf_path {
	RF_PATH_ACKS,		/* A step is a PSN of the QP's own that is acknowledged. */
	RF_PATH_INBOUND,	/* A step is a request PSN or an unreliable packet received. */
	RF_PATH_OUTBOUND,	/* A step is a response or an unreliable packet sent. */
	RF_PATH_SENDS,		/* A step is the completion of a signalled send. */
	RF_PATH_RECEIVES,	/* A step is the completion of a receive. */
	RF_PATH_HELD,		/* A step is a held send released, or any send completed. */
	RF_PATH_ANY,		/* Any step counts, after a fault that hit no packet or request. */
	RF_PATHS
};

struct rf_path_state {
	u64 waiting_since;	/* Work has waited since then with no step; 0 if none waits. */
	u32 behind;		/* This many steps get it past the last fault. */
	u32 behind_first;	/* This many get it past the oldest fault still ahead. */
	u32 first_rule;		/* This rule injected that oldest fault. */
};

struct rf_progress {
	struct rf_path_state paths[RF_PATHS];
	u64 carried;		/* This counts the traffic that has got through. */
	u64 first_step;
	u64 longest_stall;
	u64 longest_recovery;
	u64 last_fault;
	u64 rule_end;		/* These two describe the rule of the last fault. */
	u32 rule;
	u32 survived_rule;	/* The QP last recovered from a fault of this rule. */
};

/* A fault names the rule that has just fired. */
struct rf_fault {
	const struct rf_rule *rule;
	const struct rf_trigger_shared *shared;
	u32 rule_id;
};

/* This describes a QP's current connection. After a reset, a move to INIT begins another. */
struct rf_lifetime {
	u64 began;
	u64 ended;		/* It failed then, or its owner began to tear it down. */
	u32 failures;		/* This counts over all of the QP's connections. */
	bool failed;
};

void rf_progress_await(struct rf_progress *progress, enum rf_path path, u64 since);
void rf_progress_advance(struct rf_progress *progress, enum rf_path path, u32 steps, u64 now);
void rf_progress_hit(struct rf_progress *progress, enum rf_path path, u32 steps,
		     const struct rf_fault *fault, u64 now);
void rf_progress_restart(struct rf_progress *progress);
void rf_progress_summarise(const struct rf_progress *progress, u64 values[__RDMAFAULT_P_COUNT]);

/* These serve the verbs plane. @outstanding counts the signalled sends that have not completed. */
void rf_progress_hit_verb(struct rf_progress *progress, const struct rf_item *item,
			  u32 outstanding, const struct rf_fault *fault, u64 now);
void rf_progress_complete(struct rf_progress *progress, enum rdmafault_dir dir, u32 outstanding,
			  u64 now);
void rf_progress_hold(struct rf_progress *progress, bool released, bool holding, u64 now);

/* Recovery is timed from the last fault, or from the end of its rule if that has come. */
static inline u64 rf_recovery_time(u64 last_fault, u64 rule_end, u64 now)
{
	u64 start = rule_end > last_fault && rule_end <= now ? rule_end : last_fault;

	return now > start ? now - start : 0;
}

/* A new experiment must not be shown the records of an earlier one. */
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
