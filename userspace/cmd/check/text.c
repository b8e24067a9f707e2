// SPDX-License-Identifier: GPL-2.0
/* The results as text. A trial is printed as soon as it has ended, because a link takes a while. */
#include "check.h"

#define NAME_WIDTH 30
#define DETAIL_COLUMN 22

static void print_member(const char *label, json_object *object, const char *key)
{
	if (string_member(object, key))
		printf("%s%s", label, temp_text(printable(string_member(object, key))));
}

void text_print_link(json_object *link)
{
	print_member("", link, "link");
	print_member(": ", link, "transport");
	print_member(", driver ", link, "driver");
	print_member(" ", link, "driver_version");
	print_member(", firmware ", link, "firmware");
	print_member(", GID ", link, "gid_index");
	print_member(", ", link, "gid_kind");
	print_member("\n  not tried: ", link, "reason");
	putchar('\n');
}

static void print_output(const char *output)
{
	char *copy = checked(strdup(output ?: "")), *rest = copy, *line;

	while ((line = strsep(&rest, "\n")))
		if (*line)
			printf("%*s| %s\n", DETAIL_COLUMN, "", temp_text(printable(line)));
	free(copy);
}

void text_print_trial(json_object *trial)
{
	bool failed = member_is(trial, "verdict", verdict_names[FAILS]);

	if (member_is(trial, "verdict", verdict_names[NOT_TRIED]))
		return;
	printf("  %-9s%-11s%-*s  %s\n", string_member(trial, "plane"), failed ? "FAILS" : "works",
	       NAME_WIDTH, string_member(trial, "trial"), string_member(trial, "detail"));
	if (failed)
		print_output(string_member(trial, "output"));
}

/* The trials of a plane that were not tried are grouped by their reason. */
void text_print_untried(json_object *link, enum plane plane)
{
	json_object *groups = checked(json_object_new_object());
	size_t in_plane = 0;

	for_each_element(trial, i, member(link, "trials")) {
		const char *reason = string_member(trial, "detail");

		if (!member_is(trial, "plane", plane_names[plane]))
			continue;
		in_plane++;
		if (member_is(trial, "verdict", verdict_names[NOT_TRIED]))
			json_append_string(member(groups, reason) ?: json_add_array(groups, reason),
					   string_member(trial, "trial"));
	}
	json_object_object_foreach(groups, reason, names) {
		printf("  %-9s%-11s", plane_names[plane], "not tried");
		if (json_object_array_length(names) < in_plane) {
			for_each_element(name, i, names)
				printf("%s%s", i ? ", " : "", json_object_get_string(name));
			printf(":\n%*s", DETAIL_COLUMN + 2, "");
		}
		puts(reason);
	}
	json_object_put(groups);
}
