/* SPDX-License-Identifier: GPL-2.0 */
/* A group is the attempts that ended in the same way, for the same cause. It makes one finding. */
#ifndef RF_CMD_DIAGNOSE_CONNECT_GROUP_H
#define RF_CMD_DIAGNOSE_CONNECT_GROUP_H

#include "names.h"

struct group {
	struct connect_log *log;
	struct attempt **attempts;	/* They are in the order of their start. */
	size_t count;
	struct names clients, servers, services;
	struct finding finding;

	/* group_compare() fills in the rest, from the attempts that succeeded. */
	enum trait differs_by;
	char *difference;		/* This is a sentence, or NULL. */
	bool clients_connect, servers_connect;	/* One of them has another attempt that works. */
};

static inline const char *connects_text(const struct group *group)
{
	return group->count > 1 ? count_text(group->count, "connect") : "a connect";
}

void group_compare(struct group *group);
const struct rejection *attempt_rejection(const struct attempt *attempt);
unsigned int attempt_nvme_status(const struct attempt *attempt);
struct finding *add_cause_of_rejection(const struct group *group);

/* Each of these fills in the group's finding, for the outcomes that it is named after. */
void describe_rejected(struct group *group);
void describe_unanswered(struct group *group);
void describe_not_accepted(struct group *group);
void describe_rep_lost(struct group *group);
void describe_no_rtu(struct group *group);
void describe_retransmitted(struct group *group);
void describe_accepted_late(struct group *group);

#endif
