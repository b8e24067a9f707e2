// SPDX-License-Identifier: GPL-2.0
/* Each QP gets the narrowest set of its driver's counters that covers it. */
#include "driver.h"

/* A set that has only link counters, as siw's does, says nothing about a QP and is not used. */
static void copy_set(struct qp_record *qp, const struct qp_record *set)
{
	int i;

	if (!set || !qp->no_wire || !qp->reliable || qp->from_driver)
		return;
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

static int compare_bound(const void *first, const void *second)
{
	const struct bound_qp *a = first, *b = second;

	return COMPARE(a->lqpn, b->lqpn) ?: strcmp(a->link, b->link);
}

/*
 * Every set is read, even if no QP needs it yet. A QP that appears before the next
 * listing must count from the values that its set had in this one.
 */
static void list_qps(const char *filter, struct qp_list *list)
{
	struct bound_qps bound = {};
	size_t i;

	driver_list_ports(list);
	if (list->set_count)
		bound = driver_list_bound_sets(list);
	if (bound.count)
		qsort(bound.list, bound.count, sizeof(*bound.list), compare_bound);
	for (i = 0; i < list->count; i++) {
		struct qp_record *qp = &list->qps[i];
		const struct bound_qp *found = NULL;

		/* A closed QP's number may belong to another QP by now. */
		if (bound.count && !qp->closed)
			found = bsearch(&(struct bound_qp){ qp->link, qp->lqpn }, bound.list,
					bound.count, sizeof(*found), compare_bound);
		if (found)
			copy_set(qp, &list->sets[found->set]);
		copy_set(qp, qps_port(list, qp->link));
	}
	free(bound.list);
}

const struct backend_ops driver_ops = {
	.list_qps = list_qps,
};
