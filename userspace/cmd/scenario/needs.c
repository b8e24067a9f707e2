// SPDX-License-Identifier: GPL-2.0
/* What a scenario needs of a host and a workload follows from its rules. */
#include "shm/shm.h"
#include "run.h"

typedef bool rule_test_fn(const struct rf_rule *rule);

static bool needs_wire(const struct rf_rule *rule)
{
	return !(rule->planes & RF_VERBS);
}

bool rule_needs_module(const struct rf_rule *rule)
{
	return library_misses(rule, RDMAFAULT_TRANSPORT_IB);
}

static bool needs_ulp(const struct rf_rule *rule)
{
	return rf_selection_names_ulp(&rule->selection);
}

static bool needs_ranks(const struct rf_rule *rule)
{
	return rule->selection.selectors & BIT(RF_SEL_RANK);
}

static bool needs_ib_transport(const struct rf_rule *rule)
{
	return rf_rule_action(rule)->needs_ib_transport;
}

/* The names are in the JSON output, so they must not change. */
static const struct need {
	const char *name;
	rule_test_fn *applies;
	const char *meaning;
} needs[] = {
	{ "module", rule_needs_module, "the kernel module, and root" },
	{ "wire", needs_wire, "the wire plane: Soft-RoCE, or a bridge or router in line" },
	{ "ulp", needs_ulp, "a kernel ULP, such as NVMe-oF, that carries the workload" },
	{ "ranks", needs_ranks, "a job with ranks, from mpirun, torchrun or Slurm" },
	{ "ib/roce", needs_ib_transport, "InfiniBand or RoCE, because iWARP has no ACK timeout" },
};

static bool any_rule_has(const struct scenario *scenario, rule_test_fn *test)
{
	for_each_rule(timed, scenario)
		if (test(&timed->rule))
			return true;
	return false;
}

/* The wire plane implies RoCE, so a scenario that needs it does not list the transport. */
json_object *needs_json(const struct scenario *scenario)
{
	json_object *names = checked(json_object_new_array());

	array_for_all(need, needs)
		if (any_rule_has(scenario, need->applies) &&
		    !(need->applies == needs_ib_transport && any_rule_has(scenario, needs_wire)))
			json_append_string(names, need->name);
	return names;
}

/* @names comes from needs_json(). */
const char *needs_text(json_object *names)
{
	const char *text = NULL;

	for_each_element(name, i, names)
		text = temp_format("%s%s%s", text ?: "", text ? "," : "",
				   json_object_get_string(name));
	return text ?: "-";
}

void needs_print_legend(void)
{
	puts("\nAn entry without 'module' needs no root either. The needs are:");
	array_for_all(need, needs)
		help_print_row(need->name, 12, need->meaning);
}
