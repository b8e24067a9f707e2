// SPDX-License-Identifier: GPL-2.0
#include "origin.h"
#include "search.h"

struct rf_qp_search rf_qp_search_begin(const struct rf_rule *rule)
{
	struct list_head *head = rule->in_line ? &rf_inline_qps : &rf_device_qps;
	static u64 last_serial;

	lockdep_assert_held(&rf_control_lock);
	return (struct rf_qp_search){ rule, head, head, ++last_serial };
}

/* If the QP's process is what fails the rule, the search skips that process's other QPs. */
static noinline bool is_target(const struct rf_qp_search *search, const struct rf_qp *qp)
{
	const struct rf_selection *selection = &search->rule->selection;
	const struct rf_qp_info *info = &qp->info;

	cond_resched();
	if (selection->traits & RF_TRAIT_PROCESS && info->origin.process &&
	    !rf_selection_matches_process(selection, info)) {
		rf_origin_shared(&info->origin)->rejected_by = search->serial;
		return false;
	}
	return !qp->closing && rf_rule_targets(search->rule, info);
}

/* Return: the next QP that the rule targets, or NULL, which ends the search. */
struct rf_qp *rf_qp_search_next(struct rf_qp_search *search)
{
	/* These copies stay in registers. */
	const struct rf_prefilter prefilter = search->rule->selection.prefilter;
	struct list_head *const head = search->head, *pos;

	for (pos = search->pos->next; pos != head; pos = pos->next) {
		struct rf_qp *qp = list_entry(pos, struct rf_qp, list_node);
		const struct rf_origin *origin = &qp->info.origin;

		if (likely(!rf_prefilter_passes(&prefilter, &qp->info)) ||
		    (origin->process && rf_origin_shared(origin)->rejected_by == search->serial))
			continue;
		if (is_target(search, qp)) {
			search->pos = pos;
			return qp;
		}
	}
	return NULL;
}

static __always_inline bool targets(const struct rf_rule_entry *entry, const struct rf_qp_info *qp)
{
	return rf_prefilter_passes(&entry->rule.selection.prefilter, qp) &&
	       rf_rule_targets(&entry->rule, qp);
}

/*
 * Return: the oldest rule from @first_id on that has @mark and targets @qp, or NULL. The mark
 * XA_PRESENT stands for all rules.
 */
struct rf_rule_entry *rf_rule_search(const struct rf_qp_info *qp, u32 first_id, xa_mark_t mark)
{
	XA_STATE(xas, &rf_rules, first_id);
	struct rf_rule_entry *entry;

	/* With no writer, the walk meets no retry entries. xa_for_each() is far slower. */
	lockdep_assert_held(&rf_control_lock);
	rcu_read_lock();
	if (mark == XA_PRESENT) {
		xas_for_each(&xas, entry, ULONG_MAX)
			if (targets(entry, qp))
				break;
	} else {
		xas_for_each_marked(&xas, entry, ULONG_MAX, mark)
			if (targets(entry, qp))
				break;
	}
	rcu_read_unlock();
	return entry;
}
