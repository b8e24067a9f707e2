// SPDX-License-Identifier: GPL-2.0
/* A census of RDMA resources, from the kernel's own tracker. */
#include "backend/backend.h"
#include "sweep.h"

/* Return: what there is now and was not then, for the caller to free; or NULL. */
char *resources_list_new(json_object *counts)
{
	json_object *now = resources_count();
	char list[512];
	struct rf_text text = rf_text_in(list, sizeof(list));

	json_object_object_foreach(now, key, count)
		if (json_object_get_uint64(count) > number_member(counts, key))
			rf_text_add(&text, "%s%llu %s", text.len ? ", " : "",
				    json_object_get_uint64(count) - number_member(counts, key),
				    key);
	json_object_put(now);
	return text.len ? checked(strdup(list)) : NULL;
}
