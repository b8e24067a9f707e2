// SPDX-License-Identifier: GPL-2.0
/* This file decides when each part of the host is read during the interval. */
#include "backend/backend.h"
#include "state.h"

/* The GID tables and the tree of cgroups take too long to read at each sample. */
#define SLOW_SAMPLE_NS NSEC_PER_SEC
/* A search for jobs reads all of /proc. Searches may take one part in this many of the time. */
#define SEARCH_SHARE 10

static void keep_jobs(struct host_state *host)
{
	u64 start = monotonic_ns();

	if (!host->has_new_qps || start < host->next_search)
		return;
	host->has_new_qps = false;
	jobs_keep();
	host->next_search = start + SEARCH_SHARE * (monotonic_ns() - start);
}

struct host_state *host_begin(struct report *report, const char *filter, const struct qp_list *qps)
{
	struct host_state *host = checked(calloc(1, sizeof(*host)));

	filter_parse(&host->filter, filter);
	host->report = report;
	host->qps = qps;
	host->without_module = backend_allow_host_alone();
	host->boot_time = realtime_ns() - monotonic_ns();
	ports_begin(host);
	cgroups_scan(host);
	jobs_keep();
	host->next_slow_sample = monotonic_ns() + SLOW_SAMPLE_NS;
	return host;
}

void host_sample(struct host_state *host)
{
	bool slow = monotonic_ns() >= host->next_slow_sample;

	ports_sample(host, slow && host->without_module);
	if (slow) {
		cgroups_scan(host);
		host->next_slow_sample = monotonic_ns() + SLOW_SAMPLE_NS;
	}
	cgroups_sample(host);
	host->has_new_qps |= host->without_module;
	keep_jobs(host);
}

void host_add_event(struct host_state *host, json_object *event, u64 time)
{
	if (member_is(event, "event", "async")) {
		ports_add_event(host, event, time);
	} else if (member_is(event, "event", "verb")) {
		verbs_add_event(host, event, time);
	} else if (member_is(event, "event", "state") && member_is(event, "state", "RESET")) {
		host->has_new_qps = true;
		keep_jobs(host);
	}
}

void host_end(struct host_state *host)
{
	ports_end(host);
	cgroups_scan(host);
	cgroups_sample(host);
	if (host->without_module)
		lines_add(&host->report->notes, "%s So the report has the ports and the host's set-up, but no failed verbs, and only the QPs of jobs that have the preload library.",
			  module_is_loaded() ? "Only root may read the rdmafault module." :
					       "The rdmafault module is not loaded.");
}
