// SPDX-License-Identifier: GPL-2.0
#include "core/rule/progress.h"
#include "outage.h"

/* By name and not by PID, so that a program may be started again. */
static const char *owner_name(const struct qp_record *qp)
{
	return qp->owner ?: qp->comm ?: "";
}

struct outage outage_init(const struct qp_record *qp, u32 serial, u64 began)
{
	return (struct outage){
		.serial = serial,
		.owner = checked(strdup(owner_name(qp))),
		.type = qp->type,
		.peer = qp->peer,
		.began = began,
		.stalled_since = U64_MAX,
	};
}

/* A QP that failed to connect, or was reset, has no peer to compare. */
bool outage_matches(const struct outage *outage, const struct qp_record *qp)
{
	return !strcmp(outage->owner, owner_name(qp)) && !strcmp(outage->type, qp->type) &&
	       (!rf_addr_is_set(&outage->peer) || !rf_addr_is_set(&qp->peer) ||
		rf_addr_equal(&outage->peer, &qp->peer));
}

void outage_add_start(struct outage *outage, struct recovery_start start)
{
	outage->starts = grown(outage->starts, outage->start_count, sizeof(start));
	outage->starts[outage->start_count++] = start;
}

u64 outage_recovery_time(const struct outage *outage, u64 now)
{
	u64 longest = 0;
	size_t i;

	for (i = 0; i < outage->start_count; i++)
		longest = max(longest, rf_recovery_time(outage->starts[i].last_fault,
							outage->starts[i].rule_end, now));
	return longest;
}

void outage_free(struct outage *outage)
{
	free(outage->owner);
	free(outage->starts);
}
