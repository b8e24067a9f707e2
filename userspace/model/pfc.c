// SPDX-License-Identifier: GPL-2.0
#include "pfc.h"

const struct pfc_counter_info pfc_counters[] = {
	[RDMAFAULT_PFC_PAUSES_SENT] = {
		"pauses_sent", ">SENT", "PFC frames sent that begin, renew or end a pause" },
	[RDMAFAULT_PFC_PAUSES_RECEIVED] = {
		"pauses_received", ">RECEIVED", "PFC frames received" },
	[RDMAFAULT_PFC_PAUSED_NS] = {
		"paused_ns", ">PAUSED", "The time for which the netdev has obeyed pauses" },
	[RDMAFAULT_PFC_HEADROOM_DROPS] = {
		"headroom_drops", ">HEADROOM-DROPS",
		"Packets that found the buffer of a PFC port full" },
	[RDMAFAULT_PFC_WATCHDOG_DROPS] = {
		"watchdog_drops", ">WATCHDOG-DROPS", "Packets that the PFC watchdog discarded" },
};

/* Only the selectors "link" and "netdev" apply. @device is empty if the netdev carries none. */
bool pfc_is_selected(const struct rf_selection *filter, const char *netdev, const char *device,
		     u32 port)
{
	const struct rf_qp_info of_netdev = { .link = netdev, .in_line = true };
	const struct rf_qp_info of_link = { .link = device, .port = port };
	struct rf_selection one = *filter;
	const struct rf_clause *clause;

	one.clause_count = 1;
	rf_for_each_clause(clause, filter) {
		one.clauses[0] = *clause;
		if ((clause->selector == RF_SEL_NETDEV && !rf_filter_matches(&one, &of_netdev)) ||
		    (clause->selector == RF_SEL_LINK && !rf_filter_matches(&one, &of_link)))
			return false;
	}
	return true;
}

static int compare_records(const void *first, const void *second)
{
	const struct pfc_record *a = first, *b = second;

	return strverscmp(a->netdev, b->netdev) ?: COMPARE(a->netns, b->netns) ?:
	       COMPARE(a->priority, b->priority);
}

void pfc_sort(struct pfc_list *list)
{
	if (list->count)
		qsort(list->records, list->count, sizeof(*list->records), compare_records);
}

/* If a count has decreased, the counters were reset or the netdev is a new one. */
struct pfc_record pfc_since(const struct pfc_record *record, const struct pfc_list *earlier)
{
	const struct pfc_record *before = !earlier->count ? NULL :
		bsearch(record, earlier->records, earlier->count, sizeof(*record), compare_records);
	struct pfc_record since = *record;

	for_each_pfc_counter(id) {
		if (!before || record->value[id] < before->value[id])
			return *record;
		since.value[id] -= before->value[id];
	}
	return since;
}
