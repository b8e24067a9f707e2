/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_UTIL_CONTAINERS_H
#define RF_UTIL_CONTAINERS_H

#include <search.h>

#include "cli.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* This adds an uninitialised element and returns its address. Earlier elements may move. */
#define array_append(array, count) \
	((array) = grown(array, count, sizeof(*(array))), &(array)[(count)++])

/* This returns the element of a tsearch() tree that equals @key, or adds a copy of @key. */
static inline void *tree_get(void **tree, const void *key, size_t size, comparison_fn_t compare)
{
	void **node = checked(tsearch(key, tree, compare));

	if (*node == key)
		*node = memcpy(checked(malloc(size)), key, size);
	return *node;
}

#endif
