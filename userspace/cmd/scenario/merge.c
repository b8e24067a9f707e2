// SPDX-License-Identifier: GPL-2.0
/* This file merges the reports of many runs into one verdict and one timeline. */
#include "report.h"

static bool has_run(json_object *runs, const char *host)
{
	json_object *run;
	size_t i;

	for_each_element(run, i, runs)
		if (member_is(run, "host", host))
			return true;
	return false;
}

static void add_missing(json_object *runs, const char *hosts)
{
	char *list = checked(strdup(hosts)), *rest = list, *host;

	while ((host = strsep(&rest, ", "))) {
		json_object *run;

		if (!*host || has_run(runs, host))
			continue;
		run = json_append_object(runs);
		json_add_string(run, "host", host);
		json_add_string(run, "verdict", "missing");
		json_add_array(run, "expectations");
		run_add_failure(run, "the host reported", "this host has no report");
		json_add_array(run, "rules");
		json_add_array(run, "timeline");
	}
	free(list);
}

static void merge_timelines(json_object *timeline, json_object *runs)
{
	json_object *run, *event;
	size_t i, j;

	for_each_element(run, i, runs) {
		for_each_element(event, j, member(run, "timeline")) {
			json_add_string(event, "host", string_member(run, "host"));
			json_object_array_add(timeline, json_object_get(event));
		}
	}
	timeline_sort(timeline, "time");
}

/* @hosts is a comma-separated list of hosts that must have a report. The caller puts the result. */
json_object *reports_merge(char **paths, size_t count, const char *hosts)
{
	json_object *merged = checked(json_object_new_object());
	json_object *runs = checked(json_object_new_array()), *run;
	size_t passed = 0, controls = 0, i;

	for (i = 0; i < count; i++) {
		run = report_load(paths[i]);
		json_object_object_del(run, "qps");
		json_object_array_add(runs, run);
		controls += run_is_control(run);
	}
	runs_check(runs);
	add_missing(runs, hosts);
	for_each_element(run, i, runs)
		passed += member_is(run, "verdict", "passed");

	json_add_string(merged, "verdict", passed && passed == i ? "passed" : "failed");
	json_add_number(merged, "passed", passed);
	json_add_bool(merged, "faults", !controls || controls < count);
	json_object_object_add(merged, "runs", runs);
	merge_timelines(json_add_array(merged, "timeline"), runs);
	return merged;
}
