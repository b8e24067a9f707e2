// SPDX-License-Identifier: GPL-2.0
/*
 * The plan comes from a run with no fault. Its "rules" have no trigger yet. Each has its number of
 * "positions", and a "rank" that is lower for the faults that are more worth trying.
 */
#include <sys/utsname.h>

#include "backend/backend.h"
#include "sweep.h"

#define STALL "1s"
/* This prime is larger than any count of calls, so its multiples visit every remainder. */
#define STRIDE 2654435761ULL

/* These apply to the calls of @verb, or of every verb. The module says where they cannot fire. */
static const struct fault {
	const char *verb;
	const char *action;
	const char *argument;	/* If it is not NULL, the verb and then this follow the action. */
	u32 rank;
} faults[] = {
	{ NULL, "fail", "", 0 },
	{ "resolve_addr", "event ADDR_ERROR", NULL, 0 },
	{ "resolve_route", "event ROUTE_ERROR", NULL, 0 },
	{ "connect", "reject", NULL, 0 },
	{ "connect", "event UNREACHABLE", NULL, 0 },
	/* A device waits for no ACK of these two requests, so it never gives them this status. */
	{ "post_send", "not opcode reg_mr,local_inv status RETRY_EXC_ERR", NULL, 1 },
	{ "post_send", "event DISCONNECTED", NULL, 1 },
	{ "post_send", "event ADDR_CHANGE", NULL, 3 },
	{ "post_send", "event QP_FATAL", NULL, 3 },
	{ "post_send", "event DEVICE_REMOVAL", NULL, 3 },
	{ NULL, "stall", " " STALL, 7 },
};

/* The module cannot see an application's call sites, so its verbs stand in for them. */
static const char *const application_rules[] = {
	"fail alloc_pd", "fail create_cq", "fail create_srq", "fail create_qp", "fail modify_qp",
	"fail reg_mr", "fail create_ah", "fail post_send", "fail post_recv", "fail post_srq_recv",
	"type rc status RETRY_EXC_ERR", "type rc event QP_FATAL",
};

static size_t function_length(json_object *site)
{
	return strcspn(string_member(site, "caller"), "+");
}

/* A rule without an offset still works after the kernel is rebuilt, as it is in a bisection. */
static bool needs_offset(json_object *sites, json_object *site)
{
	for_each_element(other, i, sites)
		if (other != site && member_is(other, "verb", string_member(site, "verb")) &&
		    member_is(other, "owner", string_member(site, "owner")) &&
		    !strncmp(string_member(other, "caller"), string_member(site, "caller"),
			     function_length(site) + 1))
			return true;
	return false;
}

/* Return: the rule, from temp_text(), or NULL if the fault does not apply. */
static const char *fault_at_site(const struct fault *fault, json_object *sites, json_object *site)
{
	const char *verb = string_member(site, "verb"), *caller = string_member(site, "caller");
	const char *action, *rule;
	static json_object *accepted;

	if (fault->verb && strcmp(fault->verb, verb) != 0)
		return NULL;
	action = fault->argument ? temp_format("%s %s%s", fault->action, verb, fault->argument) :
				   fault->action;
	rule = temp_format("owner %s caller %.*s %s", string_member(site, "owner"),
			   (int)(needs_offset(sites, site) ? strlen(caller) :
							     function_length(site)),
			   caller, action);
	accepted = accepted ?: checked(json_object_new_object());
	if (!member(accepted, action))
		json_add_bool(accepted, action,
			      module_accepts(temp_format("%s nth " NEVER_REACHED, rule)));
	return is_true(accepted, action) ? rule : NULL;
}

static void add_rules_of_site(json_object *rules, json_object *sites, json_object *site, u32 worst)
{
	array_for_all(fault, faults) {
		const char *text = fault->rank <= worst ? fault_at_site(fault, sites, site) : NULL;
		json_object *rule;

		if (!text)
			continue;
		rule = json_append_object(rules);
		json_add_string(rule, "rule", text);
		/* Most calls on the core's objects only lose a CM message, which tests the CM. */
		json_add_number(rule, "rank",
				fault->rank + 4 * member_is(site, "owner", "ib_core"));
		json_add_string(rule, "site", string_member(site, "caller"));
		json_add_string(rule, "module", string_member(site, "module"));
		/* A chain of requests that is posted only in part is an error path of its own. */
		if (fault->argument && number_member(site, "chained"))
			json_add_number(rule, "chained", number_member(site, "chained"));
	}
}

/* The RDMA core makes some calls for a ULP, and a ULP makes some on objects of the core. */
static bool is_under_test(json_object *plan, json_object *site)
{
	return member(member(plan, "modules"), string_member(site, "module")) ||
	       member(member(plan, "modules"), string_member(site, "owner"));
}

static const char *site_key(json_object *site)
{
	return temp_format("%s %s %s", string_member(site, "owner"), string_member(site, "caller"),
			   string_member(site, "verb"));
}

/*
 * @sites are those of a trial with one fault. A site is part of the recovery if it was called after
 * the fault, and more often than in the clean run. Return: rules for its first such call, each with
 * "nth", and with "is_new" if the clean run never came there.
 */
json_object *plan_second_faults(json_object *plan, json_object *sites)
{
	json_object *rules = checked(json_object_new_array());

	for_each_element(site, i, sites) {
		u64 clean = number_member(member(plan, "sites"), site_key(site));
		u64 before = number_member(site, "before_fault");
		size_t next = json_object_array_length(rules);

		if (number_member(site, "calls") <= max(before, clean) ||
		    !is_under_test(plan, site))
			continue;
		add_rules_of_site(rules, sites, site, 1);
		elements_from(rule, next, rules) {
			json_add_number(rule, "nth", before + 1);
			json_add_bool(rule, "is_new", !clean);
		}
	}
	return rules;
}

/* Return: the first, the last and the second position, and then the others in seeded order. */
u64 plan_occurrence(json_object *plan, json_object *rule, u64 index)
{
	const char *text = string_member(rule, "rule");
	u64 positions = number_member(rule, "positions");
	u64 start = crc32_le(number_member(plan, "seed"), (const u8 *)text, strlen(text));

	if (index <= 2)
		return index == 1 ? positions : index / 2 + 1;
	return 3 + (start + index * STRIDE) % (positions - 3);
}

/* The kernel's warnings do not stop a search, which learns to ignore them. */
static void run_without_fault(struct progress *progress, json_object *plan, struct trial *trial)
{
	progress_run(progress, NULL, trial);
	trial_require_clean(trial, member(plan, "without_fault"));
}

/* The first run lets the ULP set up what it keeps, so that the second shows what is normal. */
static void survey_workload(struct progress *progress, json_object *plan)
{
	const struct sweep *sweep = progress->sweep;
	struct trial first = { .is_first = true }, second = {};
	json_object *calls = json_add_object(plan, "sites");
	struct utsname names;

	json_add_string(plan, "workload", sweep->workload->name);
	json_add_string(plan, "kernel", uname(&names) ? NULL : names.release);
	json_object_object_add(plan, "modules", json_object_get(sweep->modules));
	json_add_object(plan, "without_fault");
	run_without_fault(progress, plan, &first);
	trial_free(&first);
	if (!json_object_object_length(sweep->modules))
		return;

	run_without_fault(progress, plan, &second);
	for_each_element(site, i, second.sites) {
		if (!is_under_test(plan, site))
			continue;
		json_add_number(calls, site_key(site), number_member(site, "calls"));
		if (!sweep->rule_count)
			add_rules_of_site(member(plan, "rules"), second.sites, site, U32_MAX);
	}
	trial_free(&second);
}

/* All the rules are armed in one run, in which none can fire. Return: the sum of the positions. */
static u64 count_positions(struct progress *progress, json_object *plan)
{
	const struct sweep *sweep = progress->sweep;
	struct trial trial = { checked(json_object_new_array()), .is_first = !sweep->workload };
	u64 total = 0;

	for_each_element(rule, i, member(plan, "rules"))
		json_append_string(trial.rules, temp_format("%s%s nth " NEVER_REACHED,
							    string_member(rule, "rule"),
							    sweep->fail_nth ? " alloc 1" : ""));
	run_without_fault(progress, plan, &trial);
	for_each_element(rule, i, member(plan, "rules")) {
		if (!trial.matched[i] && sweep->rule_count)
			warning("warning: '%s' matches nothing in this workload", sweep->rules[i]);
		json_add_number(rule, "positions", trial.matched[i]);
		total += trial.matched[i];
	}
	json_object_put(trial.rules);
	trial_free(&trial);
	return total;
}

json_object *plan_make(struct progress *progress)
{
	const struct sweep *sweep = progress->sweep;
	json_object *plan = checked(json_object_new_object());
	json_object *rules = json_add_array(plan, "rules");
	u64 total;

	array_for_each(rule, sweep->rules, sweep->rule_count)
		json_add_string(json_append_object(rules), "rule", *rule);
	if (!sweep->rule_count && !json_object_object_length(sweep->modules))
		array_for_all(rule, application_rules)
			json_add_string(json_append_object(rules), "rule", *rule);
	if (sweep->workload)
		survey_workload(progress, plan);
	total = count_positions(progress, plan);
	json_add_number(plan, "positions", total);
	json_add_number(plan, "sampled", min(total, sweep->max ?: total));
	json_add_number(plan, "seed", sweep->seed);
	return plan;
}
