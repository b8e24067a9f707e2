// SPDX-License-Identifier: GPL-2.0
/* Who, besides our own command, is hit by a rule that names a target. */
#include "bystanders.h"
#include "control.h"

#define NAMED_MAX 8

static bool is_reached(const struct rf_rule *rule, const struct qp_record *qp)
{
	struct rf_qp_info info = qp_subject(qp, RDMAFAULT_TRANSPORT_IB);
	enum rdmafault_plane plane;

	return rule->in_line == qp->in_line && !rf_rule_reach(rule, &info, &plane);
}

/* Takes @name over. */
static void add_name(struct bystanders *others, char *name)
{
	size_t i;

	for (i = 0; i < others->count; i++) {
		if (!strcmp(others->names[i], name)) {
			free(name);
			return;
		}
	}
	others->names = grown(others->names, others->count, sizeof(name));
	others->names[others->count++] = name;
}

/* Adds the owners of the QPs that the rule reaches, but for those that had closed @before. */
void bystanders_find(struct bystanders *others, const char *text, const struct qp_list *before)
{
	char *selector = own_processes();
	struct qp_list selected, own;
	struct rf_rule rule;
	size_t i;

	parse_rule(&rule, text);
	/* In this order, a QP that the command makes in between is not taken for another's. */
	selected = qps_of_rule(&rule);
	own = qps_fetch(selector);
	for (i = 0; i < selected.count; i++) {
		const struct qp_record *qp = &selected.qps[i];

		if (!qps_find(&own, qp->id) && !qp_was_closed(qp, before) && is_reached(&rule, qp))
			add_name(others, qp_owner_text(qp));
	}
	qps_free(&selected);
	qps_free(&own);
	free(selector);
}

/* Names those that have been found since the last call. */
void bystanders_tell(struct bystanders *others, u32 rule_id)
{
	size_t count = others->count - others->told, i;
	char names[RF_LINE_MAX];
	struct rf_text text = rf_text_in(names, sizeof(names));

	if (!count)
		return;
	for (i = 0; i < min(count, NAMED_MAX); i++)
		rf_text_add(&text, "%s%s", i ? ", " : "", others->names[others->told + i]);
	if (count > NAMED_MAX)
		rf_text_add(&text, " and %zu more", count - NAMED_MAX);
	warning("note: rule %u also hits others, outside the command: %s", rule_id, names);
	others->told = others->count;
}

void bystanders_free(struct bystanders *others)
{
	while (others->count)
		free(others->names[--others->count]);
	free(others->names);
}
