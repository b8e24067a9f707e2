// SPDX-License-Identifier: GPL-2.0
/* This file finds what a trial has left behind: RDMA objects, module references and memory. */
#include <unistd.h>

#include "backend/backend.h"
#include "sweep.h"

/* The CM retries a message for about 70 s, and holds the connection's objects until then. */
#define PATIENT_SETTLE_NS (80 * NSEC_PER_SEC)
#define KMEMLEAK "/sys/kernel/debug/kmemleak"
/* kmemleak reports no object that is younger than 5 s. */
#define KMEMLEAK_AGE_NS (5500ULL * NSEC_PER_MSEC)
#define REFERENCES "references to "

/*
 * A module that depends on another holds a reference to it, which is not the workload's.
 * The list of those modules may also have the mark "[permanent]".
 */
static void count_references(json_object *counts, json_object *modules)
{
	char *list = read_text("/proc/modules", 0), *rest = list, *line;

	while ((line = strsep(&rest, "\n"))) {
		char name[64], users[1024];
		int references;

		/* NOLINTNEXTLINE(cert-err34-c): the kernel formats these numbers */
		if (sscanf(line, "%63s %*u %d %1023s", name, &references, users) != 3 ||
		    !member(modules, name))
			continue;
		for (const char *c = users; *c; c++)
			references -= *c == ',' && c[-1] != ']';
		json_add_number(counts, temp_format(REFERENCES "%s", name), max(references, 0));
	}
	free(list);
}

/* Return: counts, under keys such as "qp of nvme_rdma". */
json_object *leaks_snapshot(json_object *modules)
{
	json_object *counts = resources_count();

	hidden_resources_count(counts);
	count_references(counts, modules);
	return counts;
}

/* This lists what exceeds @before, such as "1 cq of nvme_rdma". @kinds omits the numbers. */
static void list_growth(json_object *modules, json_object *before, struct rf_text *list,
			struct rf_text *kinds)
{
	json_object *now = leaks_snapshot(modules);

	json_object_object_foreach(now, key, count) {
		if (json_object_get_uint64(count) <= number_member(before, key) ||
		    (!strncmp(key, REFERENCES, strlen(REFERENCES)) && !member(before, key)))
			continue;
		rf_text_add(list, "%s%llu %s", list->len ? ", " : "",
			    json_object_get_uint64(count) - number_member(before, key), key);
		rf_text_add(kinds, "%s%s", kinds->len ? ", " : "leak: ", key);
	}
	json_object_put(now);
}

/* A worker that is stuck in the ULP holds its objects for ever, so it is the cause of the leak. */
static void report_leak(const struct sweep *sweep, struct trial *trial, const char *list,
			const char *kinds)
{
	json_object *problem = add_problem(trial->problems, "leak", list);
	json_object *stacks = stacks_of_waiting_tasks(0);
	char *function = stack_culprit(stacks, 0, sweep->modules, true);

	json_add_string(problem, "title", kinds);
	if (function) {
		problem = add_problem(trial->problems, "hang",
				      temp_format("a task still waits in %s", function));
		json_add_string(problem, "title", temp_format("hang in %s", function));
	}
	json_object_object_add(problem, "evidence", stacks);
	free(function);
}

/* This does not wait for a teardown in the background. */
bool leaks_exist(const struct sweep *sweep, json_object *before)
{
	char list[512], kinds[512];
	struct rf_text list_text = rf_text_in(list, sizeof(list));
	struct rf_text kinds_text = rf_text_in(kinds, sizeof(kinds));

	list_growth(sweep->modules, before, &list_text, &kinds_text);
	return list_text.len;
}

void leaks_check(const struct sweep *sweep, struct trial *trial, json_object *before)
{
	u64 deadline = monotonic_ns() + (trial->is_patient ? PATIENT_SETTLE_NS : SETTLE_NS);
	char list[512], kinds[512];
	u32 pause = SETTLE_STEP_US;

	for (;;) {
		struct rf_text list_text = rf_text_in(list, sizeof(list));
		struct rf_text kinds_text = rf_text_in(kinds, sizeof(kinds));

		list_growth(trial->is_first ? NULL : sweep->modules, before, &list_text,
			    &kinds_text);
		if (!list_text.len)
			return;
		if (monotonic_ns() >= deadline || sweep_signal)
			break;
		lab_heartbeat();
		usleep(pause);
		pause = min(2 * pause, 10 * SETTLE_STEP_US);
	}
	report_leak(sweep, trial, list, kinds);
}

/* Return: the kernel's clock, by which kmemleak dates an allocation, or 0 without kmemleak. */
u64 kmemleak_jiffies(void)
{
	char *timers = access(KMEMLEAK, W_OK) ? NULL : read_text("/proc/timer_list", 0);
	const char *line = timers ? strstr(timers, "\njiffies: ") : NULL;
	u64 jiffies = line ? strtoull(line + strlen("\njiffies: "), NULL, 10) : 0;

	free(timers);
	return jiffies;
}

/*
 * @last_allocation is on the monotonic clock. Return: an array with an object for each piece of
 * memory that has been lost since the last scan. It has "jiffies", "title" and "evidence".
 */
json_object *kmemleak_scan(json_object *modules, u64 last_allocation)
{
	json_object *leaks = checked(json_object_new_array()), *leak = NULL;
	char *report, *rest, *line;

	/* The first scan only takes checksums, and the second reports what is lost. */
	if (access(KMEMLEAK, W_OK) || !write_text(KMEMLEAK, "scan"))
		return leaks;
	while (monotonic_ns() < last_allocation + KMEMLEAK_AGE_NS)
		usleep(SETTLE_STEP_US);
	lab_heartbeat();
	write_text(KMEMLEAK, "scan");
	report = read_text(KMEMLEAK, 0);
	rest = report;
	while ((line = strsep(&rest, "\n")) && *line) {
		if (!leak || *line != ' ') {
			leak = json_append_object(leaks);
			json_add_array(leak, "evidence");
		}
		json_append_string(member(leak, "evidence"), line);
		line = strstr(line, ", jiffies ");
		if (line)
			json_add_number(leak, "jiffies",
					strtoull(line + strlen(", jiffies "), NULL, 10));
	}
	free(report);
	if (leak)
		write_text(KMEMLEAK, "clear");
	for_each_element(each, i, leaks) {
		char *function = stack_culprit(member(each, "evidence"), 0, modules, false);

		json_add_string(each, "title", temp_format("memory leak in %s", function ?: "?"));
		free(function);
	}
	return leaks;
}

/* This adds a problem for each place that allocated lost memory between the two times. */
void kmemleak_blame(json_object *leaks, u64 first_jiffy, u64 last_jiffy, json_object *known,
		    json_object *problems)
{
	json_object *seen = checked(json_object_new_object());

	for_each_element(leak, i, leaks) {
		const char *title = string_member(leak, "title");

		if (number_member(leak, "jiffies") < first_jiffy ||
		    number_member(leak, "jiffies") > last_jiffy || member(known, title) ||
		    member(seen, title))
			continue;
		json_add_bool(seen, title, true);
		json_object_object_add(add_problem(problems, "kmemleak", title), "evidence",
				       json_object_get(member(leak, "evidence")));
	}
	json_object_put(seen);
}
