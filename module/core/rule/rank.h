/* SPDX-License-Identifier: GPL-2.0 */
/* A process's rank in a parallel job, which its launcher puts in its environment. */
#ifndef RF_CORE_RULE_RANK_H
#define RF_CORE_RULE_RANK_H

#include "core/base.h"

struct rf_rank {
	u32 value;
	u32 source;			/* It is 0 if the process has no rank. */
};

void rf_rank_read(struct rf_rank *rank, const char *setting);

#endif
