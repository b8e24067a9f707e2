/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_CMD_WATCH_WATCH_H
#define RF_CMD_WATCH_WATCH_H

#include "backend/backend.h"

#define EVENTS_KEPT 4096

enum threshold {
	RETRANSMIT_RATE,
	RNR_RATE,
	RNR_SENT_RATE,
	RTT_RISE,
	STALLED,
	QP_ERROR,
	THRESHOLDS
};

extern const char *const threshold_names[THRESHOLDS];

struct thresholds {
	bool set[THRESHOLDS];
	double limit[THRESHOLDS];	/* per second, in percent, or in seconds of a stall */
	u64 rtt_baseline;		/* If 0, each QP's baseline is learned. */
};

/* This is kept for each QP, and each driver's set, from one interval to the next. */
struct history {
	struct rf_rtt baseline;
	u64 failures;			/* how often the QP had failed by the last interval */
	struct rf_rtt window;		/* samples that are still too few to check */
	bool breached[THRESHOLDS];
	u64 last_over[THRESHOLDS];
};

enum verdict {
	UNMEASURED,
	UNDECIDED,	/* There is nothing to check yet. */
	WITHIN,
	OVER,
};

struct result {
	enum verdict verdict;
	double value;
	u64 p99;
	u64 baseline;
};

struct alarm {
	const char *directory;
	u64 snapshots_left;
	u64 snapshots_saved;
	const char *command;
	unsigned int commands_running;
	unsigned int commands_skipped;
	struct json_object *events[EVENTS_KEPT];	/* a ring */
	size_t event_count;
};

/* Such a threshold is about the QP itself, even if its counts are those of a whole port. */
static inline bool threshold_is_of_state(enum threshold threshold)
{
	return threshold == STALLED || threshold == QP_ERROR;
}

struct result threshold_check(const struct thresholds *thresholds, enum threshold threshold,
			      const struct qp_record *since, double seconds,
			      struct history *history, bool is_last);

void alarm_check_directory(const struct alarm *alarm);
void alarm_keep_event(json_object *event, u64 time, void *alarm);
void alarm_raise(struct alarm *alarm, json_object *breach, const struct qp_record *qp,
		 const struct qp_sampler *qps, double seconds);
void alarm_reap(struct alarm *alarm, bool wait);

#endif
