// SPDX-License-Identifier: GPL-2.0
/*
 * A rule that names a target, such as a link, can hit processes and kernel ULPs that are not
 * part of the command that we run. These are its bystanders, and the user is told their names.
 */
#include "internal.h"

#define NAMED_MAX 8

struct bystanders {
	char **names;
	size_t count;
	size_t reported;
};

static bool rule_reaches(const struct rf_rule *rule, const struct qp_record *qp)
{
	struct rf_qp_info info = qp_subject(qp, RDMAFAULT_TRANSPORT_IB);
	enum rdmafault_plane plane;

	return rule->in_line == qp->in_line && !rf_rule_reach(rule, &info, &plane);
}

/* This takes ownership of @name. */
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

/* QPs that were already closed in @before are left out. */
static void add_owners(struct bystanders *others, const struct rf_rule *rule,
		       const struct qp_list *before)
{
	char *selector = own_processes();
	/* In this order, a QP that the command creates in between is not taken for another's. */
	struct qp_list selected = qps_of_rule(rule), own = qps_fetch(selector);
	size_t i;

	for (i = 0; i < selected.count; i++) {
		const struct qp_record *qp = &selected.qps[i];

		if (!qps_find(&own, qp->id) && !qp_was_closed(qp, before) && rule_reaches(rule, qp))
			add_name(others, qp_owner_text(qp));
	}
	qps_free(&selected);
	qps_free(&own);
	free(selector);
}

struct bystanders *bystanders_begin(const struct rf_rule *rule, const struct qp_list *before)
{
	struct bystanders *others = checked(calloc(1, sizeof(*others)));

	add_owners(others, rule, before);
	return others;
}

/* This names the bystanders that have been found since the last call. */
void bystanders_report(struct leased_rule *leased)
{
	struct bystanders *others = leased->bystanders;
	size_t count = others->count - others->reported, i;
	char names[RF_LINE_MAX];
	struct rf_text text = rf_text_in(names, sizeof(names));

	if (!count)
		return;
	for (i = 0; i < min(count, NAMED_MAX); i++)
		rf_text_add(&text, "%s%s", i ? ", " : "", others->names[others->reported + i]);
	if (count > NAMED_MAX)
		rf_text_add(&text, " and %zu more", count - NAMED_MAX);
	warning("note: rule %u also hits others, outside the command: %s", leased->id, names);
	others->reported = others->count;
}

/* More bystanders may have appeared while the rule was armed. */
void bystanders_end(struct leased_rule *leased, const struct qp_list *before)
{
	struct bystanders *others = leased->bystanders;

	add_owners(others, &leased->rule, before);
	bystanders_report(leased);
	while (others->count)
		free(others->names[--others->count]);
	free(others->names);
	free(others);
}
