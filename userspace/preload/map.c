// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "map.h"

/* Return: false if memory ran out. */
bool map_put(struct map *map, u64 key, void *value)
{
	struct map_node *first = map->buckets[map_bucket(key)];
	struct map_node *node = map_find(first, key) ?: map_find(first, 0);

	if (!node) {
		node = calloc(1, sizeof(*node));
		if (!node)
			return false;
		node->next = first;
		map->buckets[map_bucket(key)] = node;
	}
	node->value = value;
	node->key = key;
	return true;
}

/* The value is checked, because another thread's new object may already have the same key. */
void map_remove(struct map *map, u64 key, const void *value)
{
	struct map_node *node = map_find(map->buckets[map_bucket(key)], key);

	if (node && node->value == value)
		node->key = 0;
}
