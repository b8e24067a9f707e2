// SPDX-License-Identifier: GPL-2.0
/* A breach saves a snapshot, and runs the user's command. */
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/outfile.h"
#include "util/spawn.h"
#include "alarm.h"

#define EVENTS_SAVED 64
#define SHARERS_SAVED 64
#define PRIORITIES_SAVED 256
#define COMMANDS_MAX 8

/* The directory is checked at the start, because at a breach it would be too late. */
void alarm_check_directory(const struct alarm *alarm)
{
	const char *inside = temp_format("%s/.", alarm->directory);

	if (alarm->snapshots_left &&
	    ((mkdir(alarm->directory, 0777) && errno != EEXIST) || access(inside, W_OK | X_OK)))
		die(STATUS_REFUSED, "cannot save snapshots in '%s': %s; name a directory with --snapshots, or give --max-snapshots 0",
		    alarm->directory, strerror(errno));
}

void alarm_keep_event(json_object *event, u64 time, void *context)
{
	struct alarm *alarm = context;
	json_object **slot = &alarm->events[alarm->event_count++ % EVENTS_KEPT];

	json_add_time(event, time);
	json_object_put(*slot);
	*slot = event;
}

/* A "missed" event has no link, so it may concern any QP. A set has no ID. */
static bool event_concerns(json_object *event, const struct qp_record *qp)
{
	const char *link = string_member(event, "link");

	return !link || (qp->id ? number_member(event, "id") == qp->id : !strcmp(link, qp->link));
}

static json_object *last_events(const struct alarm *alarm, const struct qp_record *qp)
{
	json_object *array = checked(json_object_new_array()), *found[EVENTS_SAVED];
	size_t count = 0, age;

	for (age = 1; age <= min(alarm->event_count, EVENTS_KEPT) && count < EVENTS_SAVED; age++) {
		json_object *event = alarm->events[(alarm->event_count - age) % EVENTS_KEPT];

		if (event_concerns(event, qp))
			found[count++] = event;
	}
	while (count)
		json_object_array_add(array, json_object_get(found[--count]));
	return array;
}

static json_object *rules_of(const struct qp_record *qp)
{
	json_object *array = checked(json_object_new_array());
	struct rule_list rules = rules_fetch(0, U32_MAX);

	array_for_each(rule, rules.rules, rules.count) {
		bool applies = !qp->id;

		array_for_each(id, qp->rules, qp->rule_count)
			applies |= *id == rule->id;
		if (applies)
			json_object_array_add(array, rule_json(rule));
	}
	rules_free(&rules);
	return array;
}

/* Return: what @qp counted in the interval, or NULL if @qp is NULL. */
static json_object *delta_json(const struct qp_record *qp, const struct qp_sampler *qps)
{
	struct qp_record since;

	if (!qp)
		return NULL;
	since = qp_since(qp, &qps->earlier);
	return qp_add_json(checked(json_object_new_object()), &since, QP_COUNTS);
}

static json_object *sharers_json(const struct qp_list *list, const struct qp_record *set)
{
	json_object *array = checked(json_object_new_array());
	size_t i;

	for (i = 0; i < list->count && json_object_array_length(array) < SHARERS_SAVED; i++)
		if (!list->qps[i].closed && qp_shares(&list->qps[i], set))
			json_object_array_add(array, qp_json(&list->qps[i]));
	return array;
}

/* A pause spreads from port to port, so the netdevs other than the breach's matter too. */
static json_object *priorities_json(const struct qp_sampler *qps)
{
	json_object *array = checked(json_object_new_array());

	array_for_each(record, qps->pfc.records, min(qps->pfc.count, PRIORITIES_SAVED))
		json_object_array_add(array, pfc_json(record, &qps->earlier_pfc));
	return array;
}

/* Return: the file's path, or NULL. Nothing in the name comes from the QP's owner. */
static char *write_snapshot(struct alarm *alarm, json_object *snapshot)
{
	/* Each snapshot has a new name, and never replaces a file. */
	static const struct outfile_kind kind = { .name = "a new file" };
	struct outfile file = { &kind };
	time_t now = time(NULL);
	char stamp[32], *path;
	struct tm utc;
	bool written;

	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &utc));
	path = format_string("%s/rdmafault-%s-%d-%llu.json", alarm->directory, stamp, getpid(),
			     ++alarm->snapshots_saved);
	file.name = path;
	written = !outfiles_try_claim(OUTFILES(&file), NULL, 0) &&
		  outfile_write(&file, json_write_pretty, snapshot);
	outfile_close(&file);
	if (written)
		return path;
	free(path);
	return NULL;
}

/* The breach's keys go in the environment, where a process's name cannot become a command. */
static void set_environment(json_object *breach)
{
	json_object_object_foreach(breach, key, value)
		setenv(temp_text(upper_case(format_string("BREACH_%s", key))),
		       json_object_get_string(value) ?: "", true);
}

static void start_command(struct alarm *alarm, json_object *breach)
{
	char *const argv[] = { "/bin/sh", "-c", (char *)alarm->command, "sh", NULL };
	sigset_t none;
	/* Standard output is kept for our own reports. */
	const struct spawn_setup setup = { .mask = &none, .output = STDERR_FILENO };

	if (alarm->commands_running == COMMANDS_MAX) {
		alarm->commands_skipped++;
		return;
	}
	set_environment(breach);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&none);
	if (spawn_process(argv, &setup) < 0)
		warning("cannot run the --exec command: %s", strerror(errno));
	else
		alarm->commands_running++;
}

/* Adds "snapshot" to @breach. @qp is a QP, a driver's set, or stands for a netdev. */
void alarm_raise(struct alarm *alarm, json_object *breach, const struct qp_record *qp,
		 const struct qp_sampler *qps, double seconds)
{
	const struct qp_list *list = &qps->now;
	char *path = NULL;

	if (alarm->snapshots_left) {
		json_object *snapshot = json_new_report();

		json_object_object_add(snapshot, "breach", json_object_get(breach));
		json_object_object_add(snapshot, "qp", qp->id ? qp_json(qp) : NULL);
		json_object_object_add(snapshot, "qps", qp->id ? NULL : sharers_json(list, qp));
		json_add_decimal(snapshot, "seconds", seconds);
		json_object_object_add(snapshot, "delta", delta_json(qp, qps));
		json_object_object_add(snapshot, "port_delta",
				       delta_json(qps_port(list, qp->link), qps));
		json_object_object_add(snapshot, "pfc", priorities_json(qps));
		json_object_object_add(snapshot, "rules", rules_of(qp));
		json_object_object_add(snapshot, "events", last_events(alarm, qp));
		path = write_snapshot(alarm, snapshot);
		json_object_put(snapshot);
		if (path && !--alarm->snapshots_left)
			warning("no more snapshots will be saved: --max-snapshots is reached");
	}
	json_add_string(breach, "snapshot", path);
	free(path);
	if (alarm->command)
		start_command(alarm, breach);
}

void alarm_reap(struct alarm *alarm, bool wait)
{
	int status;

	if (alarm->commands_skipped)
		warning("the --exec command was skipped for %u breaches, because %d copies were still running",
			alarm->commands_skipped, COMMANDS_MAX);
	alarm->commands_skipped = 0;
	while (alarm->commands_running && waitpid(-1, &status, wait ? 0 : WNOHANG) > 0) {
		alarm->commands_running--;
		if (status)
			warning("the --exec command ended with status %d", shell_status(status));
	}
}
