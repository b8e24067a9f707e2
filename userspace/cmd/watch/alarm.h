/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_CMD_WATCH_ALARM_H
#define RF_CMD_WATCH_ALARM_H

#include "backend/backend.h"

#define EVENTS_KEPT 4096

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

void alarm_check_directory(const struct alarm *alarm);
void alarm_keep_event(json_object *event, u64 time, void *alarm);
void alarm_raise(struct alarm *alarm, json_object *breach, const struct qp_record *qp,
		 const struct qp_sampler *qps, double seconds);
void alarm_reap(struct alarm *alarm, bool wait);

#endif
