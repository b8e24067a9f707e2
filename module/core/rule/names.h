/* SPDX-License-Identifier: GPL-2.0 */
/* What debugfs, the controller's tables and its JSON call the protocol's numbers. */
#ifndef RF_CORE_RULE_NAMES_H
#define RF_CORE_RULE_NAMES_H

#include "scan.h"

struct rf_counter_name {
	const char *group;	/* the object that it is a member of, or NULL */
	const char *name;
};

extern const struct rf_counter_name rf_counter_names[__RDMAFAULT_C_COUNT];
/* By enum ib_wc_status, which libibverbs shares. */
extern const struct rf_names rf_status_names;

static inline const char *rf_cause_name(enum rdmafault_cause cause)
{
	return rf_counter_names[RDMAFAULT_C_RETRANSMITS + cause].name;
}

const char *rf_planes_name(u32 planes);

#endif
