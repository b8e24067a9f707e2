// SPDX-License-Identifier: GPL-2.0
/* The QPs of the machine, from every source. */
#include "records.h"

struct qp_list qps_fetch(const char *filter)
{
	return module_qps_fetch(filter);
}
