// SPDX-License-Identifier: GPL-2.0
/*
 * This file collects gcov's counts for the modules under test, and says which of their error paths
 * have run. DIR/control has the counts of the runs without a fault, and DIR/all those of every run.
 */
#include <glob.h>
#include <regex.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sweep.h"

#define GCOV "/sys/kernel/debug/gcov"

/* In kernel style, a function leaves its normal path by one of these statements. */
static const char error_pattern[] =
	"^[ \t]+(goto [a-z_0-9]+;|return (-E[A-Z]|(PTR_ERR|ERR_PTR|ERR_CAST)\\()|"
	"[a-z_]+ = (-E[A-Z]+;|PTR_ERR\\())|^\t\t+return (ret|rc|err|error|result|status);";
static const char loop_pattern[] = "goto [a-z_]*(again|retry|restart|repeat|next|done|found)";

/* This maps our name for each object file to its path in the build tree, without ".o". */
static json_object *objects;

static void find_objects(const struct sweep *sweep)
{
	json_object *modules = module_objects(sweep->modules);

	objects = checked(json_object_new_object());
	json_object_object_foreach(modules, module, value) {
		const char *path = json_object_get_string(value);
		char *list = read_text(temp_format("%s.mod", path), 0), *rest = list, *part;

		/* Kbuild lists a module's parts by their paths from the top of the tree. */
		while ((part = strsep(&rest, " \n")) && strrchr(part, '.')) {
			*strrchr(part, '.') = '\0';
			part = format_string("%.*s/%s", (int)(strrchr(path, '/') - path), path,
					     basename(part));
			if (!access(temp_format(GCOV "%s.gcda", part), R_OK))
				json_add_string(objects,
						temp_format("%s-%s", module, basename(part)), part);
			free(part);
		}
		free(list);
	}
	json_object_put(modules);
}

static void run_or_die(char *const *argv, char **output)
{
	if (step_capture(argv, output))
		die(STATUS_REFUSED, "--coverage needs the %s of the compiler that built the kernel: %s",
		    argv[0], *output);
}

static char *make_directory(const struct sweep *sweep, const char *name)
{
	char *path = format_string("%s/%s", sweep->coverage, name);

	if (mkdir(path, 0777) && errno != EEXIST)
		die(STATUS_REFUSED, "cannot create %s: %s", path, strerror(errno));
	return path;
}

/* The modules must be loaded. A sweep that @is_new discards the counts of an earlier one. */
void coverage_begin(const struct sweep *sweep, bool is_new)
{
	static const char *const patterns[] = { "control/*.gc[dn][ao]", "all/*.gc[dn][ao]" };
	glob_t old = {};

	if (!sweep->coverage)
		return;
	find_objects(sweep);
	if (!json_object_object_length(objects))
		die(STATUS_REFUSED, "--coverage needs the workload's modules to be built with gcov, and the kernel's build tree; the lab's debug kernel has both");
	free(make_directory(sweep, ""));
	if (!is_new)
		return;
	array_for_all(pattern, patterns)
		glob(temp_format("%s/%s", sweep->coverage, *pattern),
		     pattern == patterns ? 0 : GLOB_APPEND, NULL, &old);
	array_for_each(path, old.gl_pathv, old.gl_pathc)
		unlink(*path);
	globfree(&old);
}

static void copy_file(const char *from, const char *to)
{
	FILE *in = fopen(from, "re"), *out = in ? fopen(to, "we") : NULL;
	char buffer[16384];
	size_t len;

	while (out && (len = fread(buffer, 1, sizeof(buffer), in)))
		fwrite(buffer, 1, len, out);
	if (!out || fclose(out))
		die(STATUS_REFUSED, "cannot copy %s to %s: %s", from, to, strerror(errno));
	fclose(in);
}

/* gcov looks for each file of notes beside its file of counts. */
static char *copy_counts(const struct sweep *sweep, const char *name)
{
	char *directory = make_directory(sweep, name);

	json_object_object_foreach(objects, object, value) {
		const char *path = json_object_get_string(value);
		const char *notes = temp_format("%s/%s.gcno", directory, object);

		copy_file(temp_format(GCOV "%s.gcda", path),
			  temp_format("%s/%s.gcda", directory, object));
		if (strcmp(name, "new") != 0 && symlink(temp_format("%s.gcno", path), notes))
			die(STATUS_REFUSED, "cannot create %s: %s", notes, strerror(errno));
	}
	return directory;
}

/* The kernel's counts do not survive a reboot, so they are moved into DIR/all. */
void coverage_save(const struct sweep *sweep, bool is_control)
{
	char *all, *new, *output;

	if (!sweep->coverage)
		return;
	if (is_control) {
		free(copy_counts(sweep, "control"));
		free(copy_counts(sweep, "all"));
	} else {
		all = make_directory(sweep, "all");
		new = copy_counts(sweep, "new");
		run_or_die((char *[]){ "gcov-tool", "merge", "-o", all, all, new, NULL }, &output);
		json_object_object_foreach(objects, object, value)
			if (value)
				unlink(temp_format("%s/%s.gcda", new, object));
		rmdir(new);
		free(output);
		free(new);
		free(all);
	}
	write_text(GCOV "/reset", "1");
}

/* Return: for each C file, an object that maps line numbers to gcov's records of those lines. */
static json_object *count_lines(const struct sweep *sweep, const char *name)
{
	char **argv = checked(calloc(json_object_object_length(objects) + 4, sizeof(*argv)));
	json_object *files = checked(json_object_new_object());
	char *output, *rest, *line;
	int argc = 0;

	argv[argc++] = "gcov";
	argv[argc++] = "--json-format";
	argv[argc++] = "--stdout";
	json_object_object_foreach(objects, object, value)
		if (value)
			argv[argc++] =
				format_string("%s/%s/%s.gcda", sweep->coverage, name, object);
	run_or_die(argv, &output);
	for (rest = output; (line = strsep(&rest, "\n"));) {
		json_object *answer = *line == '{' ? json_tokener_parse(line) : NULL;
		const char *directory = string_member(answer, "current_working_directory");

		if (!member(answer, "files"))
			continue;
		for_each_element(file, i, member(answer, "files")) {
			const char *path = string_member(file, "file");
			json_object *lines;

			if (strcmp(strrchr(path, '.') ?: "", ".c") != 0)
				continue;
			if (*path != '/')
				path = temp_format("%s/%s", directory, path);
			lines = json_add_object(files, path);
			for_each_element(each, n, member(file, "lines"))
				json_object_object_add(lines, string_member(each, "line_number"),
						       json_object_get(each));
		}
		json_object_put(answer);
	}
	free(output);
	return files;
}

static void add_one(json_object *totals, const char *key, bool condition)
{
	json_add_number(totals, key, number_member(totals, key) + condition);
}

/* Statements that follow one another, such as "ret = -ENOMEM; goto out;", are one error path. */
static void list_error_paths(const char *path, json_object *control, json_object *all,
			     json_object *totals, FILE *list)
{
	char *source = read_text(path, 0), *rest = source, *line;
	size_t number = 0, last = 0;
	regex_t error, loop;

	regcomp(&error, error_pattern, REG_EXTENDED | REG_NOSUB);
	regcomp(&loop, loop_pattern, REG_EXTENDED | REG_NOSUB);
	while ((line = strsep(&rest, "\n"))) {
		const char *key = temp_format("%zu", ++number);
		bool clean = number_member(member(control, key), "count");
		bool reached = number_member(member(all, key), "count");

		if (!member(all, key))
			continue;
		add_one(totals, "lines", true);
		add_one(totals, "lines_without_faults", clean);
		add_one(totals, "lines_reached", reached);
		/* A statement at a function's top level is on its normal path. */
		if (strncmp(line, "\t\t", 2) != 0 || regexec(&error, line, 0, NULL, 0) ||
		    !regexec(&loop, line, 0, NULL, 0))
			continue;
		if (number != last + 1) {
			add_one(totals, "error_paths", true);
			add_one(totals, "error_paths_without_faults", clean);
			add_one(totals, "error_paths_reached", reached);
			fprintf(list, "%-7s %s:%zu: %s: %s\n",
				clean ? "always" : reached ? "reached" : "missed", path, number,
				string_member(member(all, key), "function_name") ?: "?",
				line + strspn(line, " \t"));
		}
		last = number;
	}
	regfree(&error);
	regfree(&loop);
	free(source);
}

/* This writes DIR/error-paths.txt. Return: the totals. */
json_object *coverage_report(const struct sweep *sweep)
{
	json_object *control = count_lines(sweep, "control"), *all = count_lines(sweep, "all");
	json_object *totals = checked(json_object_new_object());
	char *name = format_string("%s/error-paths.txt", sweep->coverage);
	FILE *list = fopen(name, "we");

	json_object_object_foreach(all, path, lines)
		if (list)
			list_error_paths(path, member(control, path), lines, totals, list);
	if (!list || fclose(list))
		die(STATUS_REFUSED, "cannot write %s: %s", name, strerror(errno));
	json_add_string(totals, "list", name);
	json_object_put(control);
	json_object_put(all);
	free(name);
	return totals;
}
