// SPDX-License-Identifier: GPL-2.0
/*
 * This file chooses the plane of a run, and with it the part of the scenario that is used. It also
 * finds the rules that cannot act here, so that the run is refused before anything has started.
 */
#include "run.h"

#define WIRE_REMEDY \
	"The wire plane needs the module and root, and either Soft-RoCE or a Linux bridge or router in the path (the selector 'netdev')."

/* This describes the links that a rule selects. */
struct wire_search {
	const struct rf_rule *rule;
	bool wired;
	char *why_not;		/* This is about the first link that has no wire plane. */
};

static void try_link(const struct link_record *link, void *context)
{
	struct wire_search *search = context;

	if (link->in_line ||
	    !rf_selection_matches_link(&search->rule->selection, link->device, link->port))
		return;
	search->wired |= !link->no_wire;
	if (link->no_wire && !search->why_not)
		search->why_not = format_string("on %s, %s", link->name, link->no_wire);
}

/* The caller frees the result's @why_not. If the rule selects no link, that is NULL. */
static struct wire_search search_links(const struct rf_rule *rule)
{
	struct wire_search search = { rule, rule->in_line };
	const char *no_module = backend_why_no_module();

	if (no_module)
		return (struct wire_search){ rule, false, checked(strdup(no_module)) };
	if (!rule->in_line)
		links_for_each(MODULE_REQUIRED, try_link, &search);
	return search;
}

/*
 * The QPs of an application or a ULP that is already connected show which links it uses. Return:
 * why none of them has the wire plane, or NULL. The caller frees it.
 */
static char *why_qps_lack_wire(const struct rf_rule *rule)
{
	const struct qp_record *hidden = NULL;
	struct qp_list list;
	bool wired = false;
	char *why_not;

	if (!rf_selection_names_process(&rule->selection) &&
	    !rf_selection_find(&rule->selection, RF_SEL_OWNER, false))
		return NULL;
	list = qps_of_rule(rule);
	for_each_qp(qp, &list) {
		if (qp->closed || !qp->connected)
			continue;
		wired |= !qp->no_wire;
		hidden = qp;
	}
	why_not = hidden && !wired ? format_string("for QP %u on %s, %s", hidden->lqpn,
						   hidden->link, hidden->no_wire) : NULL;
	qps_free(&list);
	return why_not;
}

/* Return: why the rule would not act at the wire, or NULL. The caller frees it. */
static char *why_no_wire(const struct rf_rule *rule)
{
	struct wire_search search = search_links(rule);

	if (!search.wired)
		return search.why_not;
	free(search.why_not);
	return why_qps_lack_wire(rule);
}

/* A command has no QPs yet, so on a host with both kinds of link the wire plane is a guess. */
static void note_other_links(const struct scenario_run *run)
{
	struct wire_search search = search_links(&run->scenario->rules[0].rule);

	if (search.why_not)
		warning("note: the scenario uses the wire plane, but %s. To test that link, select it with 'link', or add --plane verbs",
			search.why_not);
	free(search.why_not);
}

static const char *section_phrase(const struct scenario_run *run)
{
	if (run->inputs.section == SECTION_CURE)
		return "with --cure";
	if (run->inputs.section == SECTION_WITHOUT_WIRE)
		return "without the wire plane";
	if (!run->scenario->section_lines[SECTION_CURE])
		return "with the wire plane";
	return run->scenario->section_lines[SECTION_WITHOUT_WIRE] ?
	       "with the wire plane and without --cure" : "without --cure";
}

static void note_unused_settings(const struct scenario_run *run)
{
	array_for_each(parameter, run->scenario->parameters, run->scenario->parameter_count)
		if (parameter->is_set && !parameter->is_used)
			warning("note: --set %s has no effect %s", parameter->name,
				section_phrase(run));
}

/* A cure has no section of its own for verbs, so its rules act on whichever plane they can. */
static bool has_verbs_section(const struct scenario_run *run)
{
	return run->inputs.section != SECTION_CURE &&
	       run->scenario->section_lines[SECTION_WITHOUT_WIRE];
}

/* This parses the scenario again, with every rule at verbs, and with its section if it has one. */
void plane_use_verbs(struct scenario_run *run)
{
	run->plane = RDMAFAULT_PLANE_VERBS;
	run->inputs.at_verbs = true;
	if (has_verbs_section(run))
		run->inputs.section = SECTION_WITHOUT_WIRE;
	free(run->scenario);
	run->scenario = source_parse(&run->source, &run->inputs);
}

/* Return: why the rule cannot act here and what would help, or NULL. The caller frees it. */
static char *find_obstacle(const struct scenario_run *run, const struct rf_rule *rule)
{
	const char *no_module = backend_why_no_module(), *why_not;
	bool wire_only = !(rule->planes & RF_VERBS);

	if (wire_only || (run->plane_request == PLANE_WIRE && rule->planes & RF_WIRE)) {
		struct wire_search search = search_links(rule);

		why_not = temp_text(search.why_not);
		if (search.wired || !why_not)
			return NULL;
		return format_string("%s the wire plane, but %s.\n" WIRE_REMEDY,
				     wire_only ? "this rule needs" : "--plane asks for", why_not);
	}
	/* The module gives its own reasons when the rules are added. */
	why_not = no_module ? backend_why_not_in_library(rule) : NULL;
	if (!why_not)
		return NULL;
	if (rule_needs_module(rule))
		return format_string("this rule needs the module (%s), but %s.\nLoad the module with 'modprobe rdmafault', and run the scenario as root.",
				     why_not, no_module);
	return format_string("this rule cannot act on the selected links: %s", why_not);
}

static void find_refusal(struct scenario_run *run)
{
	for_each_rule(timed, run->scenario) {
		char *obstacle = find_obstacle(run, &timed->rule);

		if (!obstacle)
			continue;
		run->refusal = format_string("%s:%u: %s", run->source.origin, timed->location.line,
					     temp_text(obstacle));
		/* This is the status that adding the rule would have given. */
		run->refusal_status = backend_why_no_module() ? STATUS_REFUSED : STATUS_USAGE;
		return;
	}
}

/* The plane is the wire if any rule can act there. The reason is of the first rule that cannot. */
static void find_plane(struct scenario_run *run)
{
	run->plane = RDMAFAULT_PLANE_VERBS;
	for_each_rule(timed, run->scenario) {
		char *why_not;

		if (!(timed->rule.planes & RF_WIRE))
			continue;
		why_not = why_no_wire(&timed->rule);
		if (!why_not)
			run->plane = RDMAFAULT_PLANE_WIRE;
		else if (!run->plane_reason)
			run->plane_reason = why_not;
		else
			free(why_not);
	}
}

/* This sets the run's plane, its reason and its refusal, and may replace its scenario. */
void plane_choose(struct scenario_run *run)
{
	if (run->plane_request == PLANE_VERBS)
		run->plane_reason = checked(strdup("--plane verbs was given"));
	else
		find_plane(run);
	if (run->plane_request == PLANE_VERBS ||
	    (run->plane_request == PLANE_ANY && run->plane_reason && has_verbs_section(run)))
		plane_use_verbs(run);
	find_refusal(run);
	if (run->refusal)
		return;
	if (has_verbs_section(run) || run->scenario->section_lines[SECTION_CURE])
		note_unused_settings(run);
	if (has_verbs_section(run) && run->plane == RDMAFAULT_PLANE_WIRE &&
	    run->plane_request == PLANE_ANY)
		note_other_links(run);
}
