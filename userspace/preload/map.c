// SPDX-License-Identifier: GPL-2.0
#include "library.h"

/* Return: false if memory ran out. */
bool map_put(struct map *map, u64 key, void *value)
{
	struct map_node *first = map_bucket(map, key);
	struct map_node *node = map_find(first, key) ?: map_find(first, 0);

	if (!node) {
		node = calloc_lines(sizeof(*node));
		if (!node)
			return false;
		node->next = first->next;
		first->next = node;
	}
	node->value = value;
	node->key = key;
	return true;
}

/* The value is checked, because another thread's new object may already have the same key. */
void map_remove(struct map *map, u64 key, const void *value)
{
	struct map_node *node = map_find(map_bucket(map, key), key);

	if (!node || node->value != value)
		return;
	node->key = 0;
	node->value = NULL;
}
