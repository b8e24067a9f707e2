/* SPDX-License-Identifier: GPL-2.0 */
/* A hash for the tables of the fast paths, where jhash would cost more than the lookup. */
#ifndef RF_COMMON_HASH_H
#define RF_COMMON_HASH_H

#include <linux/hash.h>

/*
 * A table uses the low bits of the result. They come from the product's middle, which mixes best.
 */
static __always_inline u32 rf_hash_words(const void *key, u32 len, u32 seed)
{
	const u32 *words = key;
	u64 hash = seed;
	u32 i;

#pragma GCC unroll 8
	for (i = 0; i < len / sizeof(*words); i++)
		hash = (hash ^ words[i]) * GOLDEN_RATIO_64;
	return hash >> 32;
}

#endif
