/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_CMD_TOP_TOP_H
#define RF_CMD_TOP_TOP_H

#include "model/records.h"

enum order {
	BY_RETRANSMITS,
	BY_TIME_LOST,
	BY_RTT,
	BY_PACKETS,
	ORDERS
};

/* A QP, or a driver's set of counters that several QPs share. */
struct row {
	const struct qp_record *qp;
	size_t sharers;		/* of a set */
	u64 rank[3];		/* compared in turn, highest first */
};

struct top {
	const char *filter;
	u64 interval;
	struct qp_list now;
	struct qp_list earlier;
	struct rule_list rules;
	u64 sampled_at;		/* by monotonic_ns() */
	u64 wall_time;
	double seconds;		/* between the lists; 0 until there are two */
	struct row *rows;
	size_t row_count;

	enum order order;
	size_t first_row;
	bool causes_as_rates;
	bool show_closed;
	bool paused;
};

static inline bool qp_is_in_trouble(const struct qp_record *qp)
{
	return !qp->closed && (qp->failed || qp_is_stalled(qp));
}

/* screen.c */
void screen_open(void);
void screen_draw(struct top *top);
size_t screen_rows(const struct top *top);

#endif
