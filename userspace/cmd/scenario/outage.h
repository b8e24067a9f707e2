/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An outage begins when a QP is lost, and ends when new QPs carry traffic in its
 * place. They must belong to the same program or ULP, and lead to the same peer.
 * There must be as many at once as were lost together: a reconnect that gets only
 * its first QP working, and then gives up, has ended nothing.
 */
#ifndef RF_CMD_SCENARIO_OUTAGE_H
#define RF_CMD_SCENARIO_OUTAGE_H

#include "stats.h"

/* The two times from which a QP's recovery may be counted: see rf_recovery_time(). */
struct recovery_start {
	u64 last_fault;
	u64 rule_end;
};

struct outage {
	u32 serial;
	char *owner;		/* a ULP or a program; empty in line */
	const char *type;
	struct rf_addr peer;
	u64 began;		/* the QPs that are older replace nothing */
	u64 stalled_since;
	struct recovery_start *starts;	/* of those of the lost QPs that were hit */
	size_t start_count;
	size_t lost;
	size_t replaced;
	bool replacing;		/* a new QP has carried traffic, if only for a while */
};

struct outage outage_init(const struct qp_record *qp, u32 serial, u64 began);
bool outage_matches(const struct outage *outage, const struct qp_record *qp);
void outage_add_start(struct outage *outage, struct recovery_start start);
u64 outage_recovery_time(const struct outage *outage, u64 now);
void outage_free(struct outage *outage);

#endif
