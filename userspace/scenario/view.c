// SPDX-License-Identifier: GPL-2.0
/* The QPs that a scenario is about. */
#include "run.h"

/* Those of the rule's selectors that choose QPs, whatever their state. */
static void print_filter(char filter[RF_LINE_MAX], const struct rf_rule *rule)
{
	struct rf_selection selection = rule->selection;
	struct rf_text text = rf_text_in(filter, RF_LINE_MAX);
	const struct rf_clause *clause;
	const char *before = " type ";
	int type;

	selection.clause_count = 0;
	rf_for_each_clause(clause, &rule->selection)
		if (clause->selector < RF_SEL_STATE && clause->selector != RF_SEL_TYPE)
			selection.clauses[selection.clause_count++] = *clause;
	rf_selection_print(&text, &selection);
	for (type = 0; type <= RDMAFAULT_QPT_GSI; type++) {
		if (!(rule->types & BIT(type)))
			continue;
		rf_text_add(&text, "%s%s", before, rf_type_names[type]);
		before = ",";
	}
}

struct qp_list qps_of_rule(const struct rf_rule *rule)
{
	char filter[RF_LINE_MAX];

	print_filter(filter, rule);
	return qps_fetch(filter);
}

/* Return: how many lists, which is one for each different filter. */
static size_t fetch_selected(const struct scenario *scenario, struct qp_list *lists)
{
	static char filters[SCENARIO_ITEMS_MAX][RF_LINE_MAX];
	size_t count = 0, i, same;

	for (i = 0; i < scenario->rule_count; i++) {
		print_filter(filters[count], &scenario->rules[i].rule);
		for (same = 0; strcmp(filters[same], filters[count]) != 0; same++)
			;
		if (same < count)
			continue;
		lists[count] = qps_fetch(filters[count]);
		count++;
	}
	return count;
}

/* What @filter selects or, if it is empty, what any rule does; but none that had closed before. */
struct qp_view *view_fetch(const struct scenario_run *run, const char *filter)
{
	struct qp_view *view = checked(calloc(1, sizeof(*view)));
	struct qp_list lists[SCENARIO_ITEMS_MAX], *chosen = &view->chosen;
	size_t count = 1, i, list;

	if (*filter)
		lists[0] = qps_fetch(filter);
	else
		count = fetch_selected(run->scenario, lists);
	view->all = count == 1 ? lists[0] : qps_fetch(NULL);

	for (i = 0; i < view->all.count; i++) {
		const struct qp_record *qp = &view->all.qps[i];

		for (list = 0; list < count && !qps_find(&lists[list], qp->id); list++)
			;
		if (list == count || qp_was_closed(qp, &run->before))
			continue;
		chosen->qps = grown(chosen->qps, chosen->count, sizeof(*qp));
		chosen->qps[chosen->count++] = *qp;
	}
	for (list = 0; count > 1 && list < count; list++)
		qps_free(&lists[list]);
	return view;
}

void view_free(struct qp_view *view)
{
	if (!view)
		return;
	free(view->chosen.qps);
	qps_free(&view->all);
	free(view);
}

struct qp_record view_totals(const struct qp_view *view, const struct qp_list *before)
{
	size_t count = view->chosen.count, i;
	struct qp_list changes = { checked(calloc(count + 1, sizeof(*changes.qps))), count };
	struct qp_record totals;

	for (i = 0; i < count; i++)
		changes.qps[i] = qp_since(&view->chosen.qps[i], before);
	totals = qps_total(&changes);
	free(changes.qps);
	return totals;
}

bool qp_has_failed(const struct qp_record *qp)
{
	return qp->state && !strcmp(qp->state, rf_state_names[RDMAFAULT_STATE_ERR]);
}
