// SPDX-License-Identifier: GPL-2.0
/* Giving each QP the narrowest set of its driver's counters that covers it. */
#include "driver.h"

/* Takes over @link. The result is valid until the next call. */
struct qp_record *driver_add_set(struct qp_list *list, char *link, enum qp_scope scope, u32 id)
{
	list->sets = grown(list->sets, list->set_count, sizeof(*list->sets));
	list->sets[list->set_count] = (struct qp_record){
		.link = link, .from_driver = true, .scope = scope, .set_id = id
	};
	return &list->sets[list->set_count++];
}

/* A set that knows only of the link, as siw's does, tells nothing of a QP. */
void driver_lend(struct qp_record *qp, const struct qp_record *set)
{
	int i;

	rf_for_each_counter(i) {
		if (!set->measured[i])
			continue;
		qp->measured[i] = true;
		qp->counters.value[i] = set->counters.value[i];
		qp->from_driver = true;
	}
	if (!qp->from_driver)
		return;
	qp->driver = set->driver;
	qp->scope = set->scope;
	qp->set_id = set->set_id;
}

/*
 * Reads every set, whether or not a QP needs it yet: a QP that appears before
 * the next list is to count from what its set had in this one.
 */
void driver_fall_back(struct qp_list *list)
{
	size_t i;

	driver_fetch_ports(list);
	if (list->set_count)
		driver_fetch_bound(list);
	for (i = 0; i < list->count; i++) {
		struct qp_record *qp = &list->qps[i];
		const struct qp_record *port = needs_driver(qp) ? qps_port(list, qp->link) : NULL;

		if (port)
			driver_lend(qp, port);
	}
}
