// SPDX-License-Identifier: GPL-2.0
/* The results as JSON, which -j prints, and the anonymous copy that --report writes. */
#include <sys/utsname.h>
#include <unistd.h>

#include "backend/backend.h"
#include "check.h"

#define FORMAT 1

const struct outfile_kind check_report_kind = {
	.name = "a report of 'check'",
	.keys = WORDS("rdmafault_check", "links"),
	.is_verdict = true,
};

const char *const verdict_names[VERDICTS] = { "works", "fails", "not_tried" };

json_object *report_begin(bool with_peer, bool without_faults)
{
	json_object *report = json_new_report();
	struct utsname system = {};

	uname(&system);
	json_add_number(report, "rdmafault_check", FORMAT);
	json_add_string(report, "version", VERSION);
	json_add_string(report, "kernel", system.release);
	json_add_string(report, "machine", system.machine);
	json_add_string(report, "libibverbs", NULL);
	json_add_bool(report, "root", !geteuid());
	json_add_bool(report, "module_loaded", module_is_loaded());
	json_add_bool(report, "with_peer", with_peer);
	json_add_bool(report, "without_faults", without_faults);
	json_add_array(report, "links");
	return report;
}

static const char *gid_kind(const struct place *near)
{
	if (near->link->transport != RDMAFAULT_TRANSPORT_ROCE || !near->gid)
		return NULL;
	return near->gid->is_roce_v1 ? "RoCEv1" :
	       rf_addr_is_v4(&near->gid->addr) ? "RoCEv2 over IPv4" : "RoCEv2 over IPv6";
}

/* @near has no GID if the link is unusable. */
json_object *report_add_link(json_object *report, const struct place *near)
{
	json_object *link = json_append_object(member(report, "links"));

	json_add_string(link, "link", near->link->name);
	json_add_number(link, "port", near->link->port);
	json_add_string(link, "transport", transport_name(near->link->transport));
	link_add_versions(link, near->link);
	json_add_string(link, "provider", NULL);
	json_add_string(link, "gid_kind", gid_kind(near));
	json_add_known(link, "gid_index", gid_kind(near), near->gid ? near->gid->index : 0);
	json_add_string(link, "reason", near->link->unusable);
	json_add_string(link, "status_12", NULL);
	json_add_array(link, "trials");
	return link;
}

void report_add_libraries(json_object *report, json_object *link, const struct probe_result *result)
{
	if (*result->libibverbs)
		json_add_string(report, "libibverbs", result->libibverbs);
	if (*result->provider)
		json_add_string(link, "provider", result->provider);
}

void report_add_baseline(json_object *link, const struct outcome *outcome)
{
	json_object *object = json_add_object(link, "status_12");

	json_add_number(object, "timeout", outcome->plan.timeout);
	json_add_number(object, "retry_cnt", outcome->plan.retry_cnt);
	json_add_number(object, "measured_ns", result_time_ns(&outcome->near));
	json_add_number(object, "nominal_ns", nominal_time_ns(outcome));
}

json_object *report_new_trial(const struct trial *trial, enum plane plane)
{
	json_object *object = checked(json_object_new_object());
	struct rf_rule rule;

	if (trial->rule)
		rule_parse(&rule, trial->rule);
	json_add_string(object, "plane", plane_names[plane]);
	json_add_string(object, "trial", trial_name(trial));
	json_add_string(object, "action", trial->rule ? rf_rule_action(&rule)->name : NULL);
	return object;
}

static void add_completions(json_object *array, const struct probe_result *result)
{
	u32 position;
	int i;

	/* The WRITE that came before the rule has a position too. */
	for (position = 1; position <= REQUESTS + 1; position++) {
		for (i = 0; i < REQUESTS; i++) {
			const struct probe_completion *completion = &result->completions[i];
			json_object *object;

			if (completion->position != position)
				continue;
			object = json_append_object(array);
			json_add_string(object, "request", request_names[i]);
			json_add_number(object, "status", completion->status);
			json_add_number(object, "vendor_err", completion->vendor_err);
			json_add_number(object, "after_ns", completion->after_ns);
		}
	}
}

/* @outcome is NULL if the trial was not run. */
json_object *report_add_trial(json_object *link, const struct trial *trial, enum plane plane,
			      const struct judgement *judgement, const struct outcome *outcome)
{
	static const struct outcome not_run;
	json_object *object = report_new_trial(trial, plane);

	outcome = outcome ?: &not_run;
	json_object_array_add(member(link, "trials"), object);
	json_add_string(object, "verdict", verdict_names[judgement->verdict]);
	json_add_string(object, "detail", judgement->detail);
	add_completions(json_add_array(object, "completions"), &outcome->near);
	json_add_string(object, "counter", figure_names[trial->figure]);
	json_add_known(object, "counter_rise", outcome->figure_known && outcome->near.finished,
		       outcome->figure_rise);
	json_add_known(object, "fired", trial->rule && outcome->near.finished, outcome->fired);
	json_add_string(object, "output", *outcome->output ? outcome->output : NULL);
	return object;
}

/* Whoever builds a kernel or a driver may put the machine's name into its version. */
static void hide_host(json_object *object, const char *key, const char *host)
{
	const char *text = string_member(object, key);
	size_t len = strcspn(host, ".");
	const char *found = text && len ? strcasestr(text, temp_format("%.*s", (int)len, host)) :
					  NULL;

	if (found)
		json_add_string(object, key, temp_format("%.*s...", (int)(found - text), text));
}

/*
 * A device's name may hold its GUID or its host's name, and other programs' output may hold
 * anything. All other strings are our own words, or versions. This changes @report.
 */
void report_write_anonymous(json_object *report, FILE *stream)
{
	const char *host = string_member(report, "host") ?: "";

	hide_host(report, "kernel", host);
	for_each_element(link, i, member(report, "links")) {
		json_object_object_del(link, "link");
		hide_host(link, "driver_version", host);
		for_each_element(trial, j, member(link, "trials"))
			json_object_object_del(trial, "output");
	}
	json_object_object_del(report, "host");
	json_write_pretty(report, stream);
}
