// SPDX-License-Identifier: GPL-2.0
/* A sweep reads these files of the module. Their lines are pairs of a key and a value. */
#include <fcntl.h>

#include "module.h"

/* This closes @fd. Return: an array with an object for each line, which is empty if @fd is -1. */
static json_object *read_records(int fd)
{
	json_object *records = checked(json_object_new_array());
	FILE *stream = fd < 0 ? NULL : fdopen(fd, "r");
	char *line = NULL, *rest, *key, *value;
	size_t size = 0;

	while (stream && getline(&line, &size, stream) > 0) {
		json_object *record = *line == '#' ? NULL : json_append_object(records);

		rest = line;
		while (record && (key = strsep(&rest, " \n")) && (value = strsep(&rest, " \n")))
			json_add_string(record, key, value);
	}
	free(line);
	if (stream)
		fclose(stream);
	return records;
}

int sites_open(void)
{
	return debugfs_try_open("sites", O_RDONLY);
}

json_object *sites_close(int fd)
{
	return read_records(fd);
}

void hidden_resources_count(json_object *counts)
{
	json_object *records = read_records(debugfs_try_open("objects", O_RDONLY));

	for_each_element(record, i, records) {
		const char *key = temp_format("%s of %s", string_member(record, "kind"),
					      string_member(record, "owner"));

		/* The CM keeps an address handle for as long as it may have to repeat a message. */
		if (strcmp(key, "ah of ib_core") != 0)
			json_add_number(counts, key,
					number_member(counts, key) +
						number_member(record, "count"));
	}
	json_object_put(records);
}
