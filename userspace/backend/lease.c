// SPDX-License-Identifier: GPL-2.0
#include "internal.h"

#define NAMED_MAX 8

/* A sweep opens a lease for each run, and the notes of the first are enough. */
static bool placement_noted, bystanders_noted;
/* This is a LEASE_NONE that has not been closed yet. */
static struct lease *unconfirmed;

/* The user has been told that adding the rules failed, so none of them may stay. */
static void roll_back_at_exit(void)
{
	bool done = true;

	if (unconfirmed)
		array_for_each(rule, unconfirmed->rules, unconfirmed->count)
			backends_call(backends_all, lease_delete, unconfirmed, rule, &done);
}

struct lease *lease_open(enum lease_kind kind)
{
	struct lease *lease = checked(calloc(1, sizeof(*lease)));

	lease->kind = kind;
	library_lease_open(lease);
	if (kind == LEASE_NONE) {
		unconfirmed = lease;
		atexit(roll_back_at_exit);
	}
	return lease;
}

void lease_make_rehearsal(struct lease *lease)
{
	lease->rehearsal = true;
}

void lease_use_only_library(struct lease *lease)
{
	lease->only_library = true;
}

static void note_placement(const struct lease *lease, const struct leased_rule *leased)
{
	if (leased->in_library && leased->rule.planes & RF_WIRE && !placement_noted)
		warning("note: rule %u acts at verbs, through the library%s", leased->id,
			!module_is_writable() ? ": faults on the wire need the module, and root" :
			leased->in_module ? ", where the packets are not visible" :
			": the packets are not visible");
	if (!leased->in_module && lease->kind < LEASE_COMMAND &&
	    !library_lease_has_qp(&leased->rule.selection))
		warning("note: rule %u reaches attached jobs only, and selects none of the QPs that they have now",
			leased->id);
}

static bool rule_reaches(const struct rf_rule *rule, const struct qp_record *qp)
{
	struct rf_qp_info info = qp_to_info(qp, RDMAFAULT_TRANSPORT_IB);
	enum rdmafault_plane plane;

	return rule->in_line == qp->in_line && !rf_rule_reach(rule, &info, &plane);
}

/* The command's own connection may pass a switch on this machine, and so be seen in line too. */
static bool is_own(const struct qp_record *qp, const struct qp_list *own)
{
	if (!qp->in_line)
		return qps_find(own, qp->id);
	for_each_qp(each, own)
		if (!qp_compare_ends(each, qp))
			return true;
	return false;
}

/*
 * A rule that names a target, such as a link, can hit processes and kernel ULPs that are not
 * part of the command that we run. These are its bystanders, and the user is told their names.
 * A new name gets the value null. QPs that were already closed in @before are left out.
 */
static void bystanders_find(struct leased_rule *leased, const struct qp_list *before)
{
	/* In this order, a QP that the command creates in between is not taken for another's. */
	struct qp_list selected = qps_of_rule(&leased->rule), own = qps_fetch(own_tree_selector());

	leased->bystanders = leased->bystanders ?: checked(json_object_new_object());
	for_each_qp(qp, &selected) {
		const char *name;

		if (is_own(qp, &own) || qp_was_closed(qp, before) ||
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
static void bystanders_report(struct leased_rule *leased)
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

/* This runs before the rules are armed, so that listing the QPs takes none of their time. */
static void find_bystanders(struct lease *lease, struct leased_rule *added, size_t count)
{
	/* Without the module or attached jobs, no rule reaches beyond the command. */
	if (lease->kind < LEASE_COMMAND || lease->rehearsal || lease->quiet || bystanders_noted ||
	    (!module_is_writable() && !library_lease_has_jobs()))
		return;
	array_for_each(rule, added, count) {
		if (rule->own_tree)
			continue;
		if (!lease->has_before)
			lease->before = qps_fetch(NULL);
		lease->has_before = true;
		bystanders_find(rule, &lease->before);
	}
}

void lease_add(struct lease *lease, char *const *rules, size_t count)
{
	struct leased_rule *added;
	size_t i;

	if (!count)
		return;
	lease->rules = checked(reallocarray(lease->rules, lease->count + count, sizeof(*added)));
	added = memset(lease->rules + lease->count, 0, count * sizeof(*added));
	lease->count += count;
	for (i = 0; i < count; i++) {
		added[i].text = checked(strdup(rules[i]));
		added[i].own_tree = rule_skip_own_tree(rules[i]) != rules[i];
		rule_parse(&added[i].rule, rules[i]);
		placement_choose(&added[i],
				 lease->kind >= LEASE_COMMAND || library_lease_has_jobs(),
				 !lease->only_library);
		library_lease_check(lease, &added[i]);
	}
	find_bystanders(lease, added, count);
	backends_call(backends_all, lease_add, lease, added, count);
	for (i = 0; !lease->quiet && i < count; i++) {
		note_placement(lease, &added[i]);
		if (added[i].bystanders)
			bystanders_report(&added[i]);
	}
}

void lease_add_quietly(struct lease *lease, char *const *rules, size_t count)
{
	lease->quiet = true;
	lease_add(lease, rules, count);
	lease->quiet = false;
}

static const struct leased_rule *find_leased(const struct lease *lease, u32 id)
{
	array_for_each(rule, lease->rules, lease->count)
		if (rule->id == id)
			return rule;
	return NULL;
}

static bool matches_record(const struct leased_rule *rule, const struct rule_record *listed)
{
	return listed->id == rule->id && listed->text &&
	       (!rule->in_library || library_rule_is_same(listed->text, rule->posted.text));
}

struct rule_list lease_fetch(struct lease *lease)
{
	struct rule_list all = {}, list = {};

	backends_call(backends_all, lease_list, &all);
	array_for_each(rule, lease->rules, lease->count) {
		array_for_each(listed, all.rules, all.count) {
			if (!matches_record(rule, listed))
				continue;
			*array_append(list.rules, list.count) = *listed;
			listed->text = NULL;
			break;
		}
	}
	rules_free(&all);
	return list;
}

void lease_delete(struct lease *lease, u32 id)
{
	const struct leased_rule *rule = find_leased(lease, id);
	bool done = true;

	if (rule)
		backends_call(backends_all, lease_delete, lease, rule, &done);
	if (!done)
		die(STATUS_REFUSED, "rule %u is still in force", id);
}

const char *lease_hint(const struct lease *lease, u32 id)
{
	const struct leased_rule *rule = find_leased(lease, id);

	return rule && rule->in_library ? library_lease_hint(rule) : NULL;
}

void lease_close(struct lease *lease)
{
	unconfirmed = NULL;
	backends_call(backends_all, lease_close, lease);
	array_for_each(rule, lease->rules, lease->count) {
		/* More bystanders may have appeared while the rule was armed. */
		if (rule->bystanders) {
			bystanders_find(rule, &lease->before);
			bystanders_report(rule);
		}
		json_object_put(rule->bystanders);
		free(rule->text);
	}
	placement_noted = true;
	bystanders_noted |= lease->has_before;
	qps_free(&lease->before);
	free(lease->rules);
	free(lease);
}
