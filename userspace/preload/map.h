/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A hash table from a verbs object to our record of it. A node is never freed and never leaves
 * its bucket, so readers need no lock even while the table changes.
 */
#ifndef RF_MAP_H
#define RF_MAP_H

#include "core/base.h"

#define MAP_BITS 14

typedef void *_Atomic atomic_pointer;

struct map_node {
	atomic_ullong key;		/* It is 0 if the node is free. */
	atomic_pointer value;
	struct map_node *_Atomic next;
} __attribute__((aligned(32)));

/* A bucket's first node is in the table, so most look-ups read only that. */
struct map {
	struct map_node buckets[1 << MAP_BITS];
};

static inline struct map_node *map_bucket(struct map *map, u64 key)
{
	return &map->buckets[(u32)key * 0x61c88647U >> (32 - MAP_BITS)];
}

static inline struct map_node *map_find(struct map_node *node, u64 key)
{
	while (unlikely(node->key != key)) {
		node = node->next;
		if (!node)
			break;
	}
	return node;
}

static inline void *map_get(struct map *map, u64 key)
{
	struct map_node *node = map_find(map_bucket(map, key), key);

	return node ? node->value : NULL;
}

/* The caller must serialise these two. */
bool map_put(struct map *map, u64 key, void *value);
void map_remove(struct map *map, u64 key, const void *value);

#endif
