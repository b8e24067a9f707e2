// SPDX-License-Identifier: GPL-2.0
/* This file runs the workload once under the rules, and collects the problems that it causes. */
#include <fcntl.h>
#include <regex.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backend/backend.h"
#include "sweep.h"

#define OUTPUT_KEPT 2000
#define RECORD_MAX 8192

/* This is set while the command's rules are armed. */
static struct lease *armed;

static const char warning_pattern[] =
	"WARNING:|[^A-Z]BUG:|BUG at|UBSAN:|Oops|general protection|blocked for more than|"
	"detected stall|unregister_netdevice: waiting|ODEBUG:|list_(add|del) corruption";

static int kmsg = -1;

static void kernel_log_skip(void)
{
	static bool tried;

	if (!tried)
		kmsg = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	/* This is not an error, because a sweep through the library needs no root. */
	if (!tried && kmsg < 0)
		warning("warning: cannot read /dev/kmsg, so kernel warnings will not be detected: %s",
			strerror(errno));
	tried = true;
	if (kmsg >= 0)
		lseek(kmsg, 0, SEEK_END);
}

/* Return: the first warning since kernel_log_skip(), which the caller frees, or NULL. */
static char *kernel_log_find_warning(void)
{
	char record[RECORD_MAX], *found = NULL;
	regex_t pattern;

	regcomp(&pattern, warning_pattern, REG_EXTENDED | REG_NOSUB);
	while (!found) {
		ssize_t len = read(kmsg, record, sizeof(record) - 1);
		char *text;

		/* EPIPE only says that older records were overwritten. */
		if (len < 0 && errno == EPIPE)
			continue;
		if (len <= 0)
			break;
		record[len] = '\0';
		text = strchr(record, ';');
		if (text && !regexec(&pattern, text, 0, NULL, 0))
			found = checked(strndup(text + 1, strcspn(text + 1, "\n")));
	}
	regfree(&pattern);
	return found;
}

void add_problem(json_object *problems, const char *kind, const char *detail)
{
	json_object *problem = json_append_object(problems);

	json_add_string(problem, "kind", kind);
	json_add_string(problem, "detail", detail);
}

/* A signal interrupts every step but the cleanup. Return: the result of step_run(). */
static int run_step(const struct sweep *sweep, struct trial *trial, const char *name,
		    char *const *argv, int output)
{
	int status = step_run(argv, output, sweep->timeout, strcmp(name, "--cleanup") != 0);

	trial->stuck = status == STEP_STUCK;
	if (status < 0)
		add_problem(trial->problems, "hang",
			    temp_format("%s did not exit within --timeout%s", name,
					trial->stuck ? ", and cannot be killed" : ""));
	return status;
}

/* Return: true if the script succeeded or was not run. */
static bool run_hook(const struct sweep *sweep, struct trial *trial, const char *name,
		     const char *script, int output)
{
	char *const argv[] = { "/bin/sh", "-c", (char *)script, NULL };
	int status = script && !trial->stuck ? run_step(sweep, trial, name, argv, output) : 0;

	if (status > 0)
		add_problem(trial->problems, name + strlen("--"),
			    temp_format("%s exited with status %d", name, status));
	return !status;
}

static void disarm(void)
{
	struct lease *lease = armed;

	armed = NULL;
	if (lease)
		lease_close(lease);
}

static void run_command(const struct sweep *sweep, char *const *rules, size_t count,
			struct trial *trial, int output)
{
	struct rule_list list;
	size_t i;

	armed = lease_open(LEASE_COMMAND);
	lease_add(armed, rules, count);
	trial->status = run_step(sweep, trial, "the command", sweep->command, output);
	list = lease_fetch(armed);
	disarm();
	if (list.count != count)
		die(STATUS_REFUSED, "another process deleted the sweep's rule while the command ran");
	for (i = 0; i < count; i++) {
		trial->matched[i] = list.rules[i].matched;
		trial->fired += list.rules[i].fired;
	}
	rules_free(&list);
}

/* This lists the RDMA resources in excess of @before, such as "1 cq of nvme_rdma". */
static void list_new_resources(struct rf_text *text, json_object *before)
{
	json_object *now = resources_count();

	json_object_object_foreach(now, key, count)
		if (json_object_get_uint64(count) > number_member(before, key))
			rf_text_add(text, "%s%llu %s", text->len ? ", " : "",
				    json_object_get_uint64(count) - number_member(before, key),
				    key);
	json_object_put(now);
}

static void check_leaks(struct trial *trial, json_object *before)
{
	u64 deadline = monotonic_ns() + SETTLE_NS;
	char list[512];

	for (;;) {
		struct rf_text text = rf_text_in(list, sizeof(list));

		list_new_resources(&text, before);
		if (!text.len)
			return;
		if (monotonic_ns() >= deadline || sweep_signal)
			break;
		usleep(SETTLE_STEP_US);
	}
	add_problem(trial->problems, "leak", list);
}

static char *read_tail(int fd)
{
	char *text = checked(calloc(1, OUTPUT_KEPT + 1));
	off_t end = lseek(fd, 0, SEEK_END);

	if (pread(fd, text, OUTPUT_KEPT, max(end - OUTPUT_KEPT, 0)) < 0)
		*text = '\0';
	return text;
}

/* Return: the file descriptor that collects the output of the trial's steps. */
static int trial_begin(struct trial *trial)
{
	int output = memfd_create("output", MFD_CLOEXEC);

	if (output < 0)
		die(STATUS_REFUSED, "cannot create a file for the command's output: %s",
		    strerror(errno));
	*trial = (struct trial){ .problems = checked(json_object_new_array()) };
	return output;
}

/*
 * The rules are armed only while the command runs, and not for the setup, check or cleanup. After a
 * signal, only the cleanup runs, and the caller must ignore the trial's problems.
 */
void trial_run(const struct sweep *sweep, char *const *rules, size_t count, bool may_fail,
	       struct trial *trial)
{
	json_object *counts = resources_count();
	int output = trial_begin(trial);

	trial->matched = checked(calloc(count, sizeof(u64)));
	kernel_log_skip();

	if (run_hook(sweep, trial, "--setup", sweep->setup, output)) {
		run_command(sweep, rules, count, trial, output);
		if (trial->status > 0 && !(may_fail && trial->fired))
			add_problem(trial->problems, "command",
				    temp_format("the command exited with status %d",
						trial->status));
		run_hook(sweep, trial, "--check", sweep->check, output);
	}
	trial->cleaned = !trial->stuck &&
			 run_hook(sweep, trial, "--cleanup", sweep->cleanup, output);
	if (!trial->stuck)
		check_leaks(trial, counts);
	trial->warning = kernel_log_find_warning();
	if (trial->warning)
		add_problem(trial->problems, "warning", trial->warning);

	trial->output = read_tail(output);
	close(output);
	json_object_put(counts);
}

/*
 * This runs the cleanup for a trial that ended before its own. There may be nothing to undo, so a
 * failure is not a finding. Return: whether the cleanup succeeded.
 */
bool trial_clean_up(const struct sweep *sweep)
{
	struct trial trial;
	int output = trial_begin(&trial);

	disarm();
	trial.cleaned = run_hook(sweep, &trial, "--cleanup", sweep->cleanup, output);
	if (!trial.cleaned)
		warning("warning: while cleaning up after the unfinished run, %s",
			string_member(json_object_array_get_idx(trial.problems, 0), "detail"));
	close(output);
	trial_free(&trial);
	return trial.cleaned;
}

void trial_free(struct trial *trial)
{
	json_object_put(trial->problems);
	free(trial->output);
	free(trial->warning);
	free(trial->matched);
}
