// SPDX-License-Identifier: GPL-2.0
/* The QPs of the machine, from every source. */
#include "library.h"
#include "backend/driver/driver.h"

struct qp_list qps_fetch(const char *filter)
{
	bool from_module = module_is_wanted();
	struct qp_list list = {};

	if (from_module)
		list = module_qps_fetch(filter);
	library_merge_qps(filter, &list);
	if (!from_module)
		driver_fall_back(&list);
	return list;
}

struct qp_list qps_of_rule(const struct rf_rule *rule)
{
	char filter[RF_LINE_MAX];

	rule_print_filter(filter, rule);
	return qps_fetch(filter);
}
