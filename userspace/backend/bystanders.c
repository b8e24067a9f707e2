// SPDX-License-Identifier: GPL-2.0
/*
 * A rule that names a target, such as a link, can hit processes and kernel ULPs that are not
 * part of the command that we run. These are its bystanders, and the user is told their names.
 */
#include "internal.h"

#define NAMED_MAX 8

static bool rule_reaches(const struct rf_rule *rule, const struct qp_record *qp)
{
	struct rf_qp_info info = qp_to_info(qp, RDMAFAULT_TRANSPORT_IB);
	enum rdmafault_plane plane;

	return rule->in_line == qp->in_line && !rf_rule_reach(rule, &info, &plane);
}

/* A new name gets the value null. QPs that were already closed in @before are left out. */
void bystanders_find(struct leased_rule *leased, const struct qp_list *before)
{
	/* In this order, a QP that the command creates in between is not taken for another's. */
	struct qp_list selected = qps_of_rule(&leased->rule), own = qps_fetch(own_tree_selector());
	size_t i;

	leased->bystanders = leased->bystanders ?: checked(json_object_new_object());
	for (i = 0; i < selected.count; i++) {
		const struct qp_record *qp = &selected.qps[i];
		const char *name;

		if (qps_find(&own, qp->id) || qp_was_closed(qp, before) ||
		    !rule_reaches(&leased->rule, qp))
			continue;
		name = temp_text(qp_owner_text(qp));
		if (!member(leased->bystanders, name))
			json_object_object_add(leased->bystanders, name, NULL);
	}
	qps_free(&selected);
	qps_free(&own);
}

/* This names the new bystanders, and marks them as reported. */
void bystanders_report(struct leased_rule *leased)
{
	char names[RF_LINE_MAX];
	struct rf_text text = rf_text_in(names, sizeof(names));
	size_t count = 0;

	json_object_object_foreach(leased->bystanders, name, reported) {
		if (reported)
			continue;
		if (count++ < NAMED_MAX)
			rf_text_add(&text, "%s%s", text.len ? ", " : "", name);
		json_add_bool(leased->bystanders, name, true);
	}
	if (count > NAMED_MAX)
		rf_text_add(&text, " and %zu more", count - NAMED_MAX);
	if (count)
		warning("note: rule %u also hits others, outside the command: %s", leased->id,
			names);
}
