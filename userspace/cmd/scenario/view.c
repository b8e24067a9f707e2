// SPDX-License-Identifier: GPL-2.0
/* The QPs that a scenario is about. */
#include "backend/backend.h"
#include "run.h"

static void select_by_filter(struct sample *sample, const char *filter, size_t selection)
{
	struct qp_list list = qps_fetch(filter);
	size_t i;

	for (i = 0; i < list.count; i++) {
		const struct qp_record *qp = qps_find(&sample->list, list.qps[i].id);

		if (qp)
			sample->history[qp - sample->list.qps].selected[selection] = true;
	}
	qps_free(&list);
}

static bool filter_has_state(const char *filter)
{
	struct rf_selection selection;
	struct rf_error error;

	return rf_filter_parse(&selection, filter, strlen(filter), &error) &&
	       selection.selectors & BIT(RF_SEL_STATE);
}

/* A QP stays selected, also when a reset makes it forget its peer; but not for its state. */
void sample_select(const struct scenario *scenario, struct sample *sample)
{
	static char filters[SCENARIO_ITEMS_MAX][RF_LINE_MAX];
	size_t count = 0, i, j;

	for (i = 0; i < scenario->rule_count; i++) {
		rule_print_filter(filters[count], &scenario->rules[i].rule);
		for (j = 0; strcmp(filters[j], filters[count]) != 0; j++)
			;
		if (j == count)
			select_by_filter(sample, filters[count++], BY_RULES);
	}
	for (i = 0; i < scenario->expectation_count; i++) {
		const char *filter = scenario->expectations[i].filter;
		bool reselect = filter_has_state(filter);

		for (j = 0; reselect && j < sample->list.count; j++)
			sample->history[j].selected[i] = false;
		if (*filter)
			select_by_filter(sample, filter, i);
	}
}
