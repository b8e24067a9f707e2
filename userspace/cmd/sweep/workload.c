// SPDX-License-Identifier: GPL-2.0
/* This file finds a workload, and turns the phases of workloads/run.sh into a sweep's steps. */
#include <sys/stat.h>
#include <unistd.h>

#include "sweep.h"

char *workload_directory(void)
{
	return path_beside_program("workloads");
}

static char *const *phase(const struct workload *workload, const char *name)
{
	return step_argv(path_beside_program("workloads/run.sh"), workload->file, name);
}

/* Return: what the phase printed. A failure ends the program. */
static char *run_phase(const struct workload *workload, const char *name, enum status failure)
{
	char *output;

	if (step_capture(phase(workload, name), &output))
		die(failure, "cannot use the workload %s:\n%.*s", workload->name,
		    (int)strlen(output) - !!*output, output);
	return output;
}

/* A name with no slash is a shipped workload if there is one, so no stray file can hide that. */
static char *find_file(const char *name)
{
	char *path = format_string("%s/%s.workload", temp_text(workload_directory()), name);
	struct stat status;

	for (char *c = strrchr(path, '/'); *c; c++)
		*c = (char)tolower((u8)*c);
	if (!strchr(name, '/') && !access(path, F_OK))
		return path;
	free(path);
	if (stat(name, &status))
		die(STATUS_USAGE, "there is no workload '%s', and no such file; see 'rdmafault workload list'",
		    name);
	path = checked(realpath(name, NULL));
	return S_ISDIR(status.st_mode) ? format_string("%s/workload", temp_text(path)) : path;
}

void workload_open(struct workload *workload, const char *name)
{
	char *rest, *line, *word;

	*workload =
		(struct workload){ name, find_file(name), "", checked(json_object_new_object()) };
	rest = run_phase(workload, "describe", STATUS_USAGE);
	while ((line = strsep(&rest, "\n"))) {
		const char *key = strsep(&line, " ");

		if (line && !strcmp(key, "summary"))
			workload->summary = line;
		if (line && !strcmp(key, "timeout"))
			workload->timeout = strtoull(line, NULL, 10) * NSEC_PER_SEC;
		while (!strcmp(key, "modules") && (word = strsep(&line, " ")))
			if (*word)
				json_add_bool(workload->modules, word, true);
	}
}

void workload_use(struct sweep *sweep, const struct workload *workload)
{
	sweep->workload = workload;
	sweep->modules = workload->modules;
	sweep->command = (struct step){ "the workload", phase(workload, "exercise"), true };
	sweep->check = (struct step){ "the check of its recovery", phase(workload, "check"),
				      true };
	sweep->cleanup = (struct step){ "its cleanup", phase(workload, "cleanup") };
	sweep->timeout = sweep->timeout ?: workload->timeout;
	sweep->allow_fail = true;
}

void workload_prepare(const struct workload *workload)
{
	kernel_log_skip();
	free(run_phase(workload, "prepare", STATUS_REFUSED));
	/* Otherwise kmemleak's own thread would take our turn, and hide when memory was lost. */
	write_text("/sys/kernel/debug/kmemleak", "scan=off");
}
