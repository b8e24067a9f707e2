/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_CMD_TOP_H
#define RF_CMD_TOP_H

#include "backend/backend.h"

enum order {
	BY_RETRANSMITS,
	BY_TIME_LOST,
	BY_RTT,
	BY_PACKETS,
	ORDERS
};

/* A row shows a QP, or a driver's set of counters that several QPs share. */
struct row {
	const struct qp_record *qp;
	size_t sharers;		/* how many QPs share the set; 0 for a QP */
	u64 rank[3];		/* compared in turn, highest first */
};

struct top {
	struct qp_sampler qps;
	struct rule_list rules;
	u64 wall_time;
	struct row *rows;
	size_t row_count;
	struct pfc_record *priorities;	/* the counts of the last interval, the worst first */

	enum order order;
	size_t first_row;
	bool causes_as_rates;
	bool show_closed;
	bool paused;
};

/* main.c */
bool qp_is_in_trouble(const struct qp_record *qp);
struct qp_record row_counts(const struct top *top, const struct row *row);

/* screen.c */
void screen_print_help(void);
void screen_open(void);
size_t screen_rows(const struct top *top);
void screen_draw(struct top *top);

#endif
