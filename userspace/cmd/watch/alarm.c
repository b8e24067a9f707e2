// SPDX-License-Identifier: GPL-2.0
/* What a breach sets off: a snapshot, and the user's command. */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "backend/backend.h"
#include "util/outfile.h"
#include "util/spawn.h"
#include "watch.h"

#define EVENTS_SAVED 64
#define SHARERS_SAVED 64
#define COMMANDS_MAX 8

/* Now, and not at the breach, when it would be too late. */
void alarm_check_folder(const struct alarm *alarm)
{
	char *inside = format_string("%s/.", alarm->folder);

	if (alarm->snapshots_left &&
	    ((mkdir(alarm->folder, 0777) && errno != EEXIST) || access(inside, W_OK | X_OK)))
		die(STATUS_REFUSED, "cannot save snapshots in '%s': %s; name a folder with --snapshots, or give --max-snapshots 0",
		    alarm->folder, strerror(errno));
	free(inside);
}

void alarm_keep_event(json_object *event, u64 time, void *context)
{
	struct alarm *alarm = context;
	json_object **slot = &alarm->events[alarm->event_count++ % EVENTS_KEPT];

	json_add_time(event, time);
	json_object_put(*slot);
	*slot = event;
}

/* A "missed" event has no link, and may have been anybody's. A set has no ID. */
static bool concerns(json_object *event, const struct qp_record *qp)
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

		if (concerns(event, qp))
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
	size_t i, j;

	for (i = 0; i < rules.count; i++) {
		bool applies = !qp->id;

		for (j = 0; j < qp->rule_count; j++)
			applies |= qp->rules[j] == rules.rules[i].id;
		if (applies)
			json_object_array_add(array, rule_json(&rules.rules[i]));
	}
	rules_free(&rules);
	return array;
}

/* What it counted in the interval. @qp may be NULL. */
static json_object *delta_json(const struct qp_record *qp, const struct interval *lists)
{
	struct qp_record since;
	json_object *object;

	if (!qp)
		return NULL;
	since = qp_since(qp, &lists->earlier);
	object = checked(json_object_new_object());
	counters_add_json(object, &since);
	return object;
}

static json_object *sharers_json(const struct qp_list *list, const struct qp_record *set)
{
	json_object *array = checked(json_object_new_array());
	size_t i;

	for (i = 0; i < list->count && json_object_array_length(array) < SHARERS_SAVED; i++)
		if (!list->qps[i].closed && qps_set_of(list, &list->qps[i]) == set)
			json_object_array_add(array, qp_json(&list->qps[i]));
	return array;
}

static void print_snapshot(json_object *snapshot, FILE *stream)
{
	fprintf(stream, "%s\n", json_object_to_json_string_ext(snapshot, JSON_C_TO_STRING_PRETTY |
		JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE));
}

/* Return: its path, or NULL. Nothing in the name comes from the QP's owner. */
static char *write_snapshot(struct alarm *alarm, json_object *snapshot)
{
	/* Each has a new name, and replaces no other. */
	static const struct outfile_kind kind = { .name = "a new file" };
	struct outfile file = { &kind };
	time_t now = time(NULL);
	char stamp[32], *path;
	struct tm utc;
	bool written;

	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &utc));
	path = format_string("%s/rdmafault-%s-%d-%llu.json", alarm->folder, stamp, getpid(),
			     ++alarm->snapshots_saved);
	file.name = path;
	written = !outfiles_try_claim(OUTFILES(&file), NULL, 0) &&
		  outfile_write(&file, print_snapshot, snapshot);
	outfile_close(&file);
	if (written)
		return path;
	free(path);
	return NULL;
}

/* The breach's keys go in the environment, where a process's name cannot become a command. */
static void set_environment(json_object *breach)
{
	json_object_object_foreach(breach, key, value) {
		char *name = format_string("BREACH_%s", key), *c;

		for (c = name; *c; c++)
			*c = (char)toupper((u8)*c);
		setenv(name, json_object_get_string(value) ?: "", true);
		free(name);
	}
}

static void start_command(struct alarm *alarm, json_object *breach)
{
	char *const argv[] = { "sh", "-c", (char *)alarm->command, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attr;
	sigset_t none;
	pid_t child;
	int err;

	if (alarm->commands_running == COMMANDS_MAX) {
		alarm->commands_skipped++;
		return;
	}
	set_environment(breach);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&none);
	posix_spawnattr_init(&attr);
	posix_spawnattr_setsigmask(&attr, &none);
	posix_spawnattr_setflags(&attr, POSIX_SPAWN_SETSIGMASK);
	/* Standard output is for our own lines. */
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
	err = posix_spawn(&child, "/bin/sh", &actions, &attr, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attr);
	if (err)
		warning("cannot run the command: %s", strerror(err));
	alarm->commands_running += !err;
}

/* Adds "snapshot" to @breach. @qp is a QP or a driver's set. */
void alarm_raise(struct alarm *alarm, json_object *breach, const struct qp_record *qp,
		 const struct interval *lists)
{
	const struct qp_list *list = &lists->now;
	char *path = NULL;

	if (alarm->snapshots_left) {
		json_object *snapshot = checked(json_object_new_object());

		json_add_host(snapshot);
		json_add_time(snapshot, realtime_ns());
		json_object_object_add(snapshot, "breach", json_object_get(breach));
		json_object_object_add(snapshot, "qp", qp->id ? qp_json(qp) : NULL);
		json_object_object_add(snapshot, "qps", qp->id ? NULL : sharers_json(list, qp));
		json_add_decimal(snapshot, "seconds", lists->seconds);
		json_object_object_add(snapshot, "delta", delta_json(qp, lists));
		json_object_object_add(snapshot, "port_delta",
				       delta_json(qps_port(list, qp->link), lists));
		json_object_object_add(snapshot, "rules", rules_of(qp));
		json_object_object_add(snapshot, "events", last_events(alarm, qp));
		path = write_snapshot(alarm, snapshot);
		json_object_put(snapshot);
		if (path && !--alarm->snapshots_left)
			warning("that is the last snapshot that --max-snapshots allows");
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
		warning("the command was not run for %u breaches: %d were running already",
			alarm->commands_skipped, COMMANDS_MAX);
	alarm->commands_skipped = 0;
	while (alarm->commands_running && waitpid(-1, &status, wait ? 0 : WNOHANG) > 0) {
		alarm->commands_running--;
		if (status)
			warning("the command ended with status %d", shell_status(status));
	}
}

void alarm_free(struct alarm *alarm)
{
	size_t i;

	for (i = 0; i < EVENTS_KEPT; i++)
		json_object_put(alarm->events[i]);
}
