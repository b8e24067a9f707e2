/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_COMMON_SITE_H
#define RF_COMMON_SITE_H

#include "core/rule/item.h"

#define RF_HAS_SITES (IS_ENABLED(CONFIG_STACKTRACE) && IS_ENABLED(CONFIG_KALLSYMS))
#define RF_SITES_NEED "a kernel with CONFIG_STACKTRACE and CONFIG_KALLSYMS"

enum rf_site_user { RF_FOR_RULES, RF_FOR_CENSUS };

/* Each enum rf_site_user has a bit. */
extern unsigned long rf_site_users;

int rf_sites_init(void);
void rf_sites_exit(void);
const struct rf_site *rf_site_find(void);

static inline void rf_sites_need(enum rf_site_user user, bool needed)
{
	assign_bit(user, &rf_site_users, needed);
}

/* Finding a site walks the stack, so it is done only for somebody who will look at the result. */
static inline const struct rf_site *rf_site_if_needed(void)
{
	return unlikely(READ_ONCE(rf_site_users)) ? rf_site_find() : NULL;
}

#endif
