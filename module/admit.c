// SPDX-License-Identifier: GPL-2.0
#include "common/process.h"
#include "common/search.h"
#include "common/site.h"
#include "control.h"
#include "verbs/cm.h"

#define REASONS_MAX 6
#define QPS_NAMED_MAX 4

static const char *reach_link(const struct rf_rule *rule, const struct rf_device *dev, u32 port,
			      u32 *planes)
{
	struct rf_qp_info link = {};

	if (rf_option_or(rule, RF_OPT_MAX_RD_ATOMIC, 0) > dev->ibdev->attrs.max_qp_init_rd_atom)
		return "max_rd_atomic is higher than the device allows; see max_qp_init_rd_atom in 'ibv_devinfo -v'";
	rf_device_describe(dev, port, &link);
	return rf_rule_reach_link(rule, &link, planes);
}

static void add_link(struct rf_text *text, const char *name, u32 port)
{
	rf_text_escaped(text, name, strlen(name));
	if (port)
		rf_text_add(text, "/%u", port);
}

static int fail_no_link(const char *name, const union rf_value *value, struct rf_error *error)
{
	struct rf_text text = rf_text_in(error->text, sizeof(error->text));
	const struct rf_device *dev;
	bool any = false;
	u32 port;

	error->at = value->name.word;
	rf_text_add(&text, "there is no link '");
	add_link(&text, name, value->name.port);
	rf_text_add(&text, "'; ");
	rf_for_each_link(dev, port) {
		rf_text_add(&text, any ? ", " : "the links are: ");
		add_link(&text, dev->name, port);
		any = true;
	}
	if (!any)
		rf_text_add(&text, "this machine has no RDMA device ('rdma link add' creates a Soft-RoCE device)");
	return -ENODEV;
}

/*
 * The rule must be able to fire on some port of the device that @value names. If @value is NULL, it
 * must be able to fire on some link that it selects.
 */
static int admit_links(const struct rf_rule *rule, const union rf_value *value,
		       struct rf_error *error)
{
	const char *name = value ? rf_value_name(&rule->selection, value) : NULL;
	const struct rf_device *dev;
	u32 port, planes = 0;
	int err = 0;

	rf_for_each_link(dev, port) {
		const char *reason;
		struct rf_text text;

		if (value ? strcmp(name, dev->name) || (value->name.port ?: port) != port :
			    !rf_selection_matches_link(&rule->selection, dev->name, port))
			continue;
		reason = reach_link(rule, dev, port, &planes);
		if (!reason)
			return 0;
		if (err)
			continue;
		error->at = value ? value->name.word : rule->action_word;
		text = rf_text_in(error->text, sizeof(error->text));
		rf_text_add(&text, "the rule cannot fire on ");
		add_link(&text, dev->name, port);
		rf_text_add(&text, ": %s", reason);
		err = -EOPNOTSUPP;
	}
	return !err && value ? fail_no_link(name, value, error) : err;
}

/* Return: NULL if the rule can fire on the QP, which it selects. */
static const char *unreachable_reason(const struct rf_rule *rule, const struct rf_qp *qp)
{
	enum rdmafault_plane plane;

	return rf_rule_reach(rule, &qp->info, &plane);
}

/* A rule that names QPs by number is meant for the QPs that have those numbers now. */
static int admit_qpns(const struct rf_rule *rule, struct rf_error *error)
{
	const struct rf_clause *lqpn = rf_selection_find(&rule->selection, RF_SEL_LQPN, false);
	const struct rf_qp *qp;
	int err = 0;

	if (!lqpn)
		return 0;
	rf_for_each_selected_qp(qp, rule) {
		const char *reason = unreachable_reason(rule, qp);

		if (!reason)
			return 0;
		rf_fail(error, lqpn->word, "the rule cannot fire on QP %u: %s", qp->info.lqpn,
			reason);
		err = -EOPNOTSUPP;
	}
	return err;
}

/* A forged NAK must leave behind the responses that it waits for, so it needs that hook too. */
static int admit_at_ingress(const struct rf_rule *rule, struct rf_error *error)
{
	if (rule->dirs & RF_TX)
		rf_fail(error, rule->action_word,
			"the rule cannot fire on frames that leave: %s; name the interface that they enter",
			RF_NO_EGRESS_HOOK);
	else if (rule->needs & RF_NEEDED_FOR_NAK)
		rf_fail(error, rule->action_word, "a NAK cannot be forged: %s", RF_NO_EGRESS_HOOK);
	else
		return 0;
	return -EOPNOTSUPP;
}

static int admit_cm(const struct rf_rule *rule, struct rf_error *error)
{
	if (rf_rule_raises(rule, RF_CM_DEVICE_REMOVAL) && !IS_ENABLED(CONFIG_KALLSYMS)) {
		rf_fail(error, rule->action_word, "this event needs a kernel with CONFIG_KALLSYMS");
		return -EOPNOTSUPP;
	}
	return rf_rule_needs_cm_hooks(rule) && !rf_cm_is_attached() ? -EAGAIN : 0;
}

/*
 * Refuses a rule that could never fire on its targets. Return: -EAGAIN, with @error unset, if the
 * rule needs rf_cm_attach() first.
 */
int rf_admit(struct rf_rule *rule, struct rf_error *error)
{
	const struct rf_clause *link = rf_selection_find(&rule->selection, RF_SEL_LINK, false);
	int err = rf_processes_find(&rule->selection, error);
	u32 i;

	lockdep_assert_held(&rf_control_lock);
	if (rf_option_given(rule, RF_OPT_ALLOC) && !IS_ENABLED(CONFIG_FAILSLAB)) {
		rf_fail(error, rule->option_word[RF_OPT_ALLOC],
			"the 'alloc' option needs a kernel with CONFIG_FAILSLAB, such as the lab's debug kernel");
		return -EOPNOTSUPP;
	}
	if (rule->selection.selectors & BIT(RF_SEL_CALLER) && !RF_HAS_SITES) {
		rf_fail(error, rule->action_word, "'caller' needs " RF_SITES_NEED);
		return -EOPNOTSUPP;
	}
	if (!RF_HAS_EGRESS_HOOK && rule->in_line)
		err = err ?: admit_at_ingress(rule, error);
	for (i = 0; !err && link && i < link->count; i++)
		err = admit_links(rule, &rule->selection.values[link->first + i], error);
	return err ?: admit_links(rule, NULL, error) ?: admit_qpns(rule, error) ?:
	       admit_cm(rule, error);
}

static void note_reason(const struct rf_rule *rule, u32 rule_id, const char *reason,
			struct rf_text *reply)
{
	const struct rf_qp *qp;
	u32 count = 0;

	rf_text_add(reply, "# note: rule %u cannot reach", rule_id);
	rf_for_each_selected_qp(qp, rule) {
		if (unreachable_reason(rule, qp) != reason || ++count > QPS_NAMED_MAX)
			continue;
		rf_text_add(reply, count > 1 ? ", " : " ");
		add_link(reply, qp->info.link, qp->info.port);
		rf_text_add(reply, " lqpn %u", qp->info.lqpn);
	}
	if (count > QPS_NAMED_MAX)
		rf_text_add(reply, " and %u more", count - QPS_NAMED_MAX);
	rf_text_add(reply, ": %s\n", reason);
}

static void note_qps(const struct rf_rule *rule, u32 rule_id, struct rf_text *reply)
{
	const char *reasons[REASONS_MAX], *reason;
	const struct rf_qp *qp;
	u32 count = 0, i;

	rf_for_each_selected_qp(qp, rule) {
		reason = unreachable_reason(rule, qp);
		for (i = 0; i < count && reasons[i] != reason; i++)
			;
		if (reason && i == count && count < REASONS_MAX)
			reasons[count++] = reason;
	}
	for (i = 0; i < count; i++)
		note_reason(rule, rule_id, reasons[i], reply);
}

static void note_links(const struct rf_rule *rule, u32 rule_id, struct rf_text *reply)
{
	const struct rf_device *dev;
	bool unprofiled = false;
	u32 port, planes = 0;
	const char *reason;

	if (list_empty(&rf_devices) && !rule->in_line)
		rf_text_add(reply, "# note: rule %u waits for an RDMA device, because this machine has none; to select forwarded traffic, use 'netdev'\n",
			    rule_id);
	if (!RF_HAS_EGRESS_HOOK && rule->in_line)
		rf_text_add(reply, "# note: rule %u sees only frames that enter, because %s; to count retransmissions by cause, watch the interfaces of both directions\n",
			    rule_id, RF_NO_EGRESS_HOOK);
	rf_for_each_link(dev, port) {
		if (!rf_selection_matches_link(&rule->selection, dev->name, port))
			continue;
		reason = reach_link(rule, dev, port, &planes);
		/* The two notes below are for wire rules, which fire only on rxe's links. */
		unprofiled |= !reason && !dev->settings.profile;
		if (!reason)
			continue;
		rf_text_add(reply, "# note: rule %u cannot fire on ", rule_id);
		add_link(reply, dev->name, port);
		rf_text_add(reply, ": %s\n", reason);
	}
	if (unprofiled && rf_option_given(rule, RF_OPT_PFC))
		rf_text_add(reply, "# note: rule %u selects an rxe device with no profile; rxe ignores pause frames unless 'rdmafault link set' gives it one\n",
			    rule_id);
	else if (unprofiled &&
		 (rf_rule_action(rule)->signals_congestion || rf_option_given(rule, RF_OPT_ECN)))
		rf_text_add(reply, "# note: rule %u selects an rxe device; rxe ignores CE marks and CNPs, so they show only in counters and captures, unless 'rdmafault link set' gives it a profile\n",
			    rule_id);
}

/* Adds a note for each selected link and QP on which a rule that was just added cannot fire. */
void rf_admit_notes(const struct rf_rule_entry *entry, struct rf_text *reply)
{
	lockdep_assert_held(&rf_control_lock);
	note_links(&entry->rule, entry->id, reply);
	if (entry->misses_qps)
		note_qps(&entry->rule, entry->id, reply);
}

/* Return: the planes that the rule uses on the links that exist now. */
u32 rf_admit_planes(const struct rf_rule *rule)
{
	const struct rf_device *dev;
	u32 port, planes = 0;

	rf_for_each_link(dev, port)
		if (rf_selection_matches_link(&rule->selection, dev->name, port))
			reach_link(rule, dev, port, &planes);
	return planes ?: rule->planes;
}
