/* SPDX-License-Identifier: GPL-2.0 */
/* The generator is not the kernel's, so one seed gives other cases here than under KUnit. */
#ifndef RF_UNIT_LINUX_PRANDOM_H
#define RF_UNIT_LINUX_PRANDOM_H

#include <stdlib.h>

#include "core/base.h"

struct rnd_state {
	unsigned short words[3];
};

static inline void prandom_seed_state(struct rnd_state *state, u64 seed)
{
	*state = (struct rnd_state){ { seed, seed >> 16, seed >> 32 } };
}

static inline u32 prandom_u32_state(struct rnd_state *state)
{
	return jrand48(state->words);
}

#endif
