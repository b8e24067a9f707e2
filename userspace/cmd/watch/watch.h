/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_CMD_WATCH_WATCH_H
#define RF_CMD_WATCH_WATCH_H

#include "model/records.h"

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

struct limits {
	bool set[THRESHOLDS];
	double most[THRESHOLDS];	/* a second, percent, or seconds of a stall */
	u64 rtt_baseline;		/* 0 to learn each QP's */
};

struct interval {
	struct qp_list earlier;
	struct qp_list now;
	double seconds;
};

/* What is remembered of a QP, or of a driver's set, from one interval to the next. */
struct history {
	struct rf_rtt baseline;
	u64 failures;			/* of the QP, up to the last interval */
	struct rf_rtt window;		/* samples that are yet too few to judge */
	bool breached[THRESHOLDS];
	u64 last_over[THRESHOLDS];
};

enum verdict {
	UNMEASURED,
	UNDECIDED,
	WITHIN,
	OVER,
};

struct measure {
	enum verdict verdict;
	double value;
	u64 p99;
	u64 baseline;
};

struct alarm {
	const char *folder;
	u64 snapshots_left;
	u64 snapshots_saved;
	const char *command;
	unsigned int commands_running;
	unsigned int commands_skipped;
	struct json_object *events[EVENTS_KEPT];	/* a ring */
	size_t event_count;
};

/* Such a threshold is about the QP itself, also where its counts are a whole port's. */
static inline bool threshold_is_of_state(enum threshold threshold)
{
	return threshold == STALLED || threshold == QP_ERROR;
}

/* judge.c */
struct measure judge(const struct limits *limits, enum threshold threshold,
		     const struct qp_record *since, double seconds, struct history *history,
		     bool last_chance);

/* alarm.c */
void alarm_check_folder(const struct alarm *alarm);
void alarm_keep_event(json_object *event, u64 time, void *alarm);
void alarm_raise(struct alarm *alarm, json_object *breach, const struct qp_record *qp,
		 const struct interval *lists);
void alarm_reap(struct alarm *alarm, bool wait);
void alarm_free(struct alarm *alarm);

#endif
