// SPDX-License-Identifier: GPL-2.0
#include "pfc.h"

#define HELP_COLUMN 36

const struct pfc_counter_info pfc_counters[] = {
	[RDMAFAULT_PFC_PAUSES_SENT] = {
		"pauses_sent", ">SENT", "pfc_pauses_sent_total",
		"PFC frames sent that begin, renew or end a pause" },
	[RDMAFAULT_PFC_PAUSES_RECEIVED] = {
		"pauses_received", ">RECEIVED", "pfc_pauses_received_total",
		"PFC frames received" },
	[RDMAFAULT_PFC_PAUSED_NS] = {
		"paused_ns", ">PAUSED", "pfc_paused_seconds_total",
		"The time for which the netdev has obeyed pauses" },
	[RDMAFAULT_PFC_HEADROOM_DROPS] = {
		"headroom_drops", ">HEADROOM-DROPS", "pfc_headroom_drops_total",
		"Packets that found the buffer of a PFC port full" },
	[RDMAFAULT_PFC_WATCHDOG_DROPS] = {
		"watchdog_drops", ">WATCHDOG-DROPS", "pfc_watchdog_drops_total",
		"Packets that the PFC watchdog discarded" },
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

int pfc_compare(const void *first, const void *second)
{
	const struct pfc_record *a = first, *b = second;

	return strverscmp(a->netdev, b->netdev) ?: COMPARE(a->netns, b->netns) ?:
	       COMPARE(a->priority, b->priority);
}

void pfc_sort(struct pfc_list *list)
{
	if (list->count)
		qsort(list->records, list->count, sizeof(*list->records), pfc_compare);
}

/* After a reset, the module still lists a priority for the sake of its unreset counts. */
void pfc_drop_idle(struct pfc_list *list)
{
	static const struct pfc_record idle;
	size_t kept = 0;

	for_each_pfc(record, list)
		if (record->paused || memcmp(record->value, idle.value, sizeof(idle.value)) != 0)
			list->records[kept++] = *record;
	list->count = kept;
}

/* If a count has decreased, the counters were reset or the netdev is a new one. */
struct pfc_record pfc_since(const struct pfc_record *record, const struct pfc_list *earlier)
{
	const struct pfc_record *before = !earlier->count ? NULL :
		bsearch(record, earlier->records, earlier->count, sizeof(*record), pfc_compare);
	struct pfc_record since = *record;

	for_each_pfc_counter(id) {
		if (!before || record->value[id] < before->value[id])
			return *record;
		since.value[id] -= before->value[id];
	}
	return since;
}

const char *pfc_link(const struct pfc_record *record)
{
	return *record->device ? temp_format("%s/%u", record->device, record->port) :
				 temp_format("%s", record->netdev);
}

json_object *pfc_add_place(json_object *object, const struct pfc_record *record)
{
	json_add_string(object, "link", pfc_link(record));
	json_add_string(object, "netdev", record->netdev);
	json_add_number(object, "netns", record->netns);
	json_add_number(object, "priority", record->priority);
	return object;
}

static void add_counts(json_object *object, const struct pfc_record *record)
{
	for_each_pfc_counter(id)
		json_add_number(object, pfc_counters[id].name, record->value[id]);
}

json_object *pfc_json(const struct pfc_record *record, const struct pfc_list *earlier)
{
	json_object *object = pfc_add_place(checked(json_object_new_object()), record);
	struct pfc_record since;

	json_add_bool(object, "paused", record->paused);
	add_counts(object, record);
	if (!earlier)
		return object;
	since = pfc_since(record, earlier);
	add_counts(json_add_object(object, "delta"), &since);
	return object;
}

void pfc_print_table(const struct pfc_list *list, const struct pfc_list *earlier)
{
	struct table table;

	table_begin(&table, WORDS("LINK", ">NETNS", ">PRIORITY", "PFC"));
	for_each_pfc_counter(id)
		table_add_column(&table, pfc_counters[id].heading);
	for_each_pfc(record, list) {
		struct pfc_record since = pfc_since(record, earlier);

		table_add_name(&table, pfc_link(record));
		table_add(&table, "%u", record->netns);
		table_add(&table, "%u", record->priority);
		table_add(&table, "%s", record->paused ? "paused" : "open");
		for_each_pfc_counter(id)
			table_take(&table, id == RDMAFAULT_PFC_PAUSED_NS ?
					   format_duration(since.value[id]) :
					   format_string("%llu", since.value[id]));
	}
	table_print(&table, stdout);
}

void pfc_print_help(void)
{
	puts("\nCounters of PFC, for each priority of a netdev:");
	for_each_pfc_counter(id)
		help_print_row(temp_format("%s (%s)", pfc_counters[id].name,
					   pfc_counters[id].heading + 1),
			       HELP_COLUMN, pfc_counters[id].help);
}
