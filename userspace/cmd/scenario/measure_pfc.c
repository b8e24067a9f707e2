// SPDX-License-Identifier: GPL-2.0
/* The measures "pfc.*" are sums over the priorities of netdevs, whatever QPs the rules select. */
#include "run.h"

struct netdev_search {
	const struct rf_selection *filter;
	bool found;
};

static void try_link(const struct link_record *link, void *context)
{
	struct netdev_search *search = context;

	search->found |= link->netdev && !link->no_wire &&
			 pfc_is_selected(search->filter, link->netdev, link->device ?: "",
					 link->port);
}

/* A netdev that has never been paused has no record, so the links are searched too. */
static bool selects_a_netdev(const struct rf_selection *filter)
{
	struct netdev_search search = { filter };

	links_for_each(MODULE_REQUIRED, try_link, &search);
	return search.found;
}

static void update_sum(struct qp_sum *sum, const struct expectation *expectation,
		       const struct pfc_list *now, const struct pfc_list *last, bool in_force)
{
	enum rdmafault_pfc counter = expectation->measure->pfc_counter;
	const struct rf_selection *filter = &expectation->selection;
	u64 paused = 0;

	for_each_pfc(record, now) {
		if (!pfc_is_selected(filter, record->netdev, record->device, record->port))
			continue;
		sum->any_selected = true;
		sum->low += pfc_since(record, last).value[counter];
		paused += record->paused;
	}
	if (!counter && in_force)
		sum->low = paused;
	sum->measured |= counter || in_force;
	sum->any_selected = sum->any_selected || selects_a_netdev(filter);
}

/*
 * The growth is added up sample by sample, because the counts vanish with their netdev. A rule
 * releases its pauses when it ends, so "pfc.paused" keeps the last sample from before that.
 */
void pfc_sample(struct scenario_run *run)
{
	struct run_stats *stats = &run->stats;
	struct pfc_list now = pfc_fetch(NULL);
	bool in_force = monotonic_ns() < run->rules_expire;
	size_t i;

	for (i = 0; now.measured && i < run->scenario->expectation_count; i++)
		if (run->scenario->expectations[i].measure->flags & MEASURE_OF_NETDEVS)
			update_sum(&stats->sums[i], &run->scenario->expectations[i], &now,
				   &stats->pfc, in_force);
	free(stats->pfc.records);
	stats->pfc = now;
}

struct measurement pfc_measure(const struct scenario_run *run,
			       const struct expectation *expectation)
{
	const struct qp_sum *sum = &run->stats.sums[expectation - run->scenario->expectations];

	if (!run->stats.pfc.measured)
		return measurement_unknown(PFC_NEEDS_MODULE);
	/* Without this test, a mistyped selector would satisfy every "= 0". */
	if (!sum->any_selected)
		return measurement_unknown("no watched netdev or Soft-RoCE link was selected; 'rdmafault link show' lists them");
	if (!sum->measured)
		return measurement_unknown("no sample was taken while the rules were in force");
	return measurement_exact(sum->low);
}
