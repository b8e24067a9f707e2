/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_UTIL_RANDOM_H
#define RF_UTIL_RANDOM_H

#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "core/base.h"

/* This stands in for arc4random(), which needs glibc 2.36, and like it cannot fail. */
static inline u32 random_u32(void)
{
	u32 number;

	if (getentropy(&number, sizeof(number)))
		abort();
	return number;
}

#endif
