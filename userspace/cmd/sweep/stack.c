// SPDX-License-Identifier: GPL-2.0
/* This file reads kernel stacks, names the function to blame in one, and adds source lines. */
#include <glob.h>
#include <sys/utsname.h>

#include "sweep.h"

#define FRAMES_SEARCHED 150
#define TASKS_MAX 12
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."

struct frame {
	char function[128];
	unsigned long offset;
	char module[64];	/* It is empty for the kernel itself. */
};

/* This takes "FUNCTION+0x1a/0x80 [MODULE]", but not the unwinder's guesses, which have a "?". */
static bool parse_frame(const char *line, struct frame *frame)
{
	const char *start = strstr(line, "+0x");

	*frame = (struct frame){};
	while (start && start > line && strchr(NAME_CHARACTERS, start[-1]))
		start--;
	if (!start || (start - line >= 2 && start[-2] == '?'))
		return false;
	/* NOLINTNEXTLINE(cert-err34-c): the kernel formats this number */
	return sscanf(start, "%127[^+]+%lx/%*x [%63[^] ]", frame->function, &frame->offset,
		      frame->module) >= 2;
}

/*
 * Return: the first function of one of @modules in @lines from @first on. Failing that and without
 * @only_modules, it is the first of another module, or else the first of all. The caller frees it.
 */
char *stack_culprit(json_object *lines, size_t first, json_object *modules, bool only_modules)
{
	size_t end = first + FRAMES_SEARCHED;
	int best = only_modules ? 2 : 0;
	char *function = NULL;
	struct frame frame;

	elements_from(line, first, lines) {
		int score;

		if (first >= end || strstr(json_object_get_string(line), "---[ end"))
			break;
		if (!parse_frame(json_object_get_string(line), &frame))
			continue;
		score = member(modules, frame.module) ? 3 :
			*frame.module && strcmp(frame.module, "rdmafault") != 0 ? 2 : 1;
		if (score <= best)
			continue;
		best = score;
		free(function);
		/* The compiler's suffixes, such as ".cold", differ between builds. */
		function = checked(strndup(frame.function, strcspn(frame.function, ".")));
	}
	return function;
}

static void add_stack(json_object *lines, const char *task, const char *stat)
{
	char *stack = read_text(temp_format("%s/stack", task), 0), *rest = stack, *line;

	json_append_string(lines,
			   temp_format("task %.*s:", (int)(strrchr(stat, ')') + 3 - stat), stat));
	while ((line = strsep(&rest, "\n")) && *line)
		json_append_string(lines, strchrnul(line, ' '));
	free(stack);
}

/* Return: an array of lines, with the stacks of the tasks in state D, and then those of @group. */
json_object *stacks_of_waiting_tasks(pid_t group)
{
	json_object *lines = checked(json_object_new_array());
	size_t listed = 0;
	glob_t tasks = {};

	glob("/proc/[0-9]*/task/*", GLOB_NOSORT, NULL, &tasks);
	for (int pass = 0; pass < 2; pass++) {
		array_for_each(task, tasks.gl_pathv, tasks.gl_pathc) {
			char stat[256], state;
			int pgid;

			/* NOLINTNEXTLINE(cert-err34-c): the kernel formats these numbers */
			if (sysfs_read(temp_format("%s/stat", *task), stat, sizeof(stat)) &&
			    sscanf(strrchr(stat, ')') ?: "", ") %c %*d %d", &state, &pgid) == 2 &&
			    (pass ? state != 'D' && group && pgid == group : state == 'D') &&
			    listed++ < TASKS_MAX)
				add_stack(lines, *task, stat);
		}
	}
	globfree(&tasks);
	return lines;
}

/*
 * Return: for each key of @modules, the module's path in the kernel's build tree, without ".ko".
 * The installed copy has often lost its debug information. NULL for @modules means all.
 */
json_object *module_objects(json_object *modules)
{
	json_object *paths = checked(json_object_new_object());
	char *build, *order, *rest, *line;
	struct utsname names;

	uname(&names);
	build = realpath(temp_format("/lib/modules/%s/build", names.release), NULL);
	order = build ? read_text(temp_format("%s/modules.order", build), 0) : NULL;
	rest = order;
	while ((line = strsep(&rest, "\n")) && strrchr(line, '.')) {
		char *name, *dash;

		*strrchr(line, '.') = '\0';
		name = checked(strdup(basename(line)));
		while ((dash = strchr(name, '-')))
			*dash = '_';
		if (!modules || member(modules, name))
			json_add_string(paths, name, temp_format("%s/%s", build, line));
		free(name);
	}
	free(order);
	free(build);
	return paths;
}

/* Return: the frame as addr2line takes it. A return address belongs to the next statement. */
static const char *frame_address(const char *line, const struct frame *frame)
{
	return temp_format("%s+%#lx", frame->function,
			   frame->offset - (frame->offset && !strstr(line, "RIP:")));
}

/*
 * For each address, addr2line prints it and then two lines for each function, from the innermost
 * inlined one outwards. It can pick a module's wrong section, so the outermost name must match.
 */
static void take_answers(json_object *addresses, char *answers)
{
	char *line = strsep(&answers, "\n");

	json_object_object_foreach(addresses, address, value) {
		char places[512];
		struct rf_text text = rf_text_in(places, sizeof(places));
		const char *function = "";

		(void)value;
		while ((line = strsep(&answers, "\n")) && answers && strncmp(line, "0x", 2) != 0) {
			function = line;
			line = strsep(&answers, "\n");
			rf_text_add(&text, "%s%.*s", text.len ? " from " : "",
				    (int)strcspn(line, " "), line);
		}
		if (text.len && !strchr(places, '?') &&
		    strcspn(function, ".") == strcspn(address, ".+") &&
		    !strncmp(function, address, strcspn(function, ".")))
			json_add_string(addresses, address, places);
	}
}

/* This gives each key of @addresses its source line as its value. */
static void look_up(const char *object, json_object *addresses)
{
	char **argv = checked(calloc(json_object_object_length(addresses) + 4, sizeof(*argv)));
	char *answers;
	int argc = 0;

	argv[argc++] = "addr2line";
	argv[argc++] = "-afise";
	argv[argc++] = (char *)object;
	json_object_object_foreach(addresses, address, value) {
		(void)value;
		argv[argc++] = address;
	}
	if (!step_capture(argv, &answers))
		take_answers(addresses, answers);
	free(answers);
	free(argv);
}

/*
 * @places maps each module to its addresses, and those to their source lines. Return: the source
 * line of the frame in @line, or NULL. If the frame is not in @places yet, it is added.
 */
static const char *place_of(json_object *places, const char *line)
{
	json_object *addresses;
	struct frame frame;

	if (!parse_frame(line, &frame) || !*frame.module)
		return NULL;
	addresses = member(places, frame.module) ?: json_add_object(places, frame.module);
	if (!member(addresses, frame_address(line, &frame)))
		json_object_object_add(addresses, frame_address(line, &frame), NULL);
	return string_member(addresses, frame_address(line, &frame));
}

static void annotate(json_object *places, json_object *findings)
{
	for_each_element(finding, i, findings) {
		json_object *evidence = member(finding, "evidence");
		const char *site = string_member(finding, "site");
		const char *module = string_member(finding, "module");

		if (site && module)
			json_add_string(finding, "source",
					place_of(places, temp_format("%s/0 [%s]", site, module)));
		for_each_element(line, n, evidence) {
			const char *text = json_object_get_string(line);
			const char *place = place_of(places, text);

			if (!place)
				continue;
			text = temp_format("%s  %s", text, place);
			json_object_array_put_idx(evidence, n, json_new_string(text));
		}
	}
}

/* This adds the source line to each frame in a module, if the build tree and binutils can tell. */
void stack_add_source_lines(json_object *findings)
{
	json_object *places = checked(json_object_new_object()), *objects;

	annotate(places, findings);
	objects = json_object_object_length(places) ? module_objects(places) : NULL;
	json_object_object_foreach(places, module, addresses)
		if (member(objects, module))
			look_up(temp_format("%s.ko", string_member(objects, module)), addresses);
	annotate(places, findings);
	json_object_put(objects);
	json_object_put(places);
}
