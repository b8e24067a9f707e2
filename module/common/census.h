/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_COMMON_CENSUS_H
#define RF_COMMON_CENSUS_H

#include <linux/seq_file.h>

#include "core/rule/rule.h"
#include "site.h"

struct rf_census;

/* These two need rf_control_lock. The first returns NULL if there is no memory. */
struct rf_census *rf_census_open(void);
void rf_census_close(struct rf_census *census);
int rf_census_show(struct seq_file *seq, void *unused);

/* These may be called in any context. */
void rf_census_count(const struct rf_qp_info *caller, enum rf_point verb,
		     const struct rf_item *item);
void rf_census_note_fault(const struct rf_rule *rule, const struct rf_qp_info *caller,
			  const struct rf_item *item);

static inline bool rf_census_is_open(void)
{
	return test_bit(RF_FOR_CENSUS, &rf_site_users);
}

#endif
