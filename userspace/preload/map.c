// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "map.h"

static struct map_node *find(struct map_node *node, u64 key)
{
	while (node && node->key != key)
		node = node->next;
	return node;
}

/* Return: false if memory ran out. */
bool map_put(struct map *map, u64 key, void *value)
{
	struct map_node *first = map->buckets[map_bucket(key)];
	struct map_node *node = find(first, key) ?: find(first, 0);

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

/*
 * The value is checked, since another thread's new object may already have the destroyed one's
 * key.
 */
void map_remove(struct map *map, u64 key, const void *value)
{
	struct map_node *node = find(map->buckets[map_bucket(key)], key);

	if (node && node->value == value)
		node->key = 0;
}
