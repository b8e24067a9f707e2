// SPDX-License-Identifier: GPL-2.0
/* --dry-run lists the QPs that each rule would hit now, and those that it cannot reach. */
#include "report.h"
#include "run.h"

static void take_link(const struct link_record *link, void *transports)
{
	json_add_number(transports, link->name, link->transport);
}

/* Such a rule acts on QPs that have not connected yet, or on objects other than QPs. */
static bool acts_before_traffic(const struct rf_rule *rule)
{
	return !(rule->planes & RF_WIRE) &&
	       !(rule->form[RDMAFAULT_PLANE_VERBS].points & (RF_REQUEST_POINTS | RF_AT(TIMER)) &
		 RF_QP_POINTS);
}

/* Return: whether the rule has something to hit. */
static bool add_qps(json_object *entry, const struct rf_rule *rule, json_object *transports)
{
	json_object *hits = json_add_array(entry, "hits");
	json_object *misses = json_add_array(entry, "unreachable");
	bool acts_on_qps = rule->planes & RF_WIRE ||
			   rule->form[RDMAFAULT_PLANE_VERBS].points & RF_QP_POINTS;
	bool names_owner = rule->selection.traits & RF_TRAIT_PROCESS ||
			   rule->selection.selectors & BIT(RF_SEL_OWNER);
	struct qp_list list = qps_of_rule(rule);
	bool any_live = false;

	for_each_qp(qp, &list) {
		struct rf_qp_info info = qp_to_info(qp, number_member(transports, qp->link));
		enum rdmafault_plane plane;
		const char *why_not;
		json_object *object;

		any_live |= !qp->closed;
		if (qp->closed || !acts_on_qps)
			continue;
		why_not = rf_rule_reach(rule, &info, &plane);
		if (!why_not && plane == RDMAFAULT_PLANE_VERBS && qp->connected &&
		    rule->form[plane].points == RF_AT(CONNECT))
			why_not = "the QP is already connected, and this rule acts only at connect";
		object = qp_json(qp);
		json_add_string(object, "plane", why_not ? NULL : rf_plane_names[plane]);
		json_add_string(object, "why_not", why_not);
		json_object_array_add(why_not ? misses : hits, object);
	}
	qps_free(&list);
	if (acts_before_traffic(rule))
		return any_live || !names_owner;
	return json_object_array_length(hits);
}

static void add_rows(struct table *table, json_object *qps)
{
	for_each_element(qp, i, qps) {
		table_add_name(table, string_member(qp, "link"));
		table_add_name(table, string_member(qp, "lqpn"));
		table_add_name(table, string_member(qp, "type"));
		table_add_name(table, string_member(qp, "peer"));
		table_add_name(table, string_member(qp, "owner") ?: string_member(qp, "comm"));
		table_add_name(table, string_member(qp, "pid"));
		if (member(qp, "plane"))
			table_add(table, "yes, at %s", string_member(qp, "plane"));
		else
			table_add(table, "no: %s", string_member(qp, "why_not"));
	}
}

static void print_entry(json_object *entry)
{
	json_object *hits = member(entry, "hits"), *misses = member(entry, "unreachable");
	struct table table;

	printf("line %llu: %s\n", number_member(entry, "line"), string_member(entry, "rule"));
	if (!json_object_array_length(hits) && !json_object_array_length(misses)) {
		puts("This rule selects no QP at present.");
		return;
	}
	table_begin(&table, WORDS("LINK", ">LQPN", "TYPE", "PEER", "OWNER", ">PID", "HIT"));
	add_rows(&table, hits);
	add_rows(&table, misses);
	table_print(&table, stdout);
}

int scenario_dry_run(struct scenario_run *run)
{
	json_object *transports = checked(json_object_new_object());
	json_object *plan = checked(json_object_new_object()), *rules;
	size_t unmatched = 0, i;

	run_rules_validate(run);
	links_for_each(MODULE_OPTIONAL, take_link, transports);
	json_add_string(plan, "scenario", run->source.name);
	json_add_string(plan, "host", run->host);
	json_add_number(plan, "seed", run->seed);
	json_add_number(plan, "duration_ns", run->scenario->duration);
	report_add_plane(plan, run);
	if (!json_output)
		printf("%s\n\n", plane_sentence(plan));
	rules = json_add_array(plan, "rules");
	for (i = 0; i < run->scenario->rule_count; i++) {
		const struct timed_rule *timed = &run->scenario->rules[i];
		json_object *entry = report_add_rule(rules, run, i);

		/* A command creates its QPs later, and a netdev may not be tapped yet. */
		if (!add_qps(entry, &timed->rule, transports) && !run->command &&
		    !timed->rule.in_line) {
			warning("%s:%u: this rule would hit nothing now; check its selectors with 'rdmafault stat show'",
				run->source.origin, timed->location.line);
			unmatched++;
		}
		if (json_output)
			continue;
		fputs(i ? "\n" : "", stdout);
		print_entry(entry);
	}
	if (json_output)
		json_write_line(plan, stdout);
	return unmatched ? STATUS_UNMET : 0;
}
