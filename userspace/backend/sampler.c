// SPDX-License-Identifier: GPL-2.0
/* A sampler lists the QPs repeatedly, for commands that show what changed in between. */
#include "backend.h"

void sampler_take(struct qp_sampler *sampler)
{
	u64 now = monotonic_ns();

	qps_free(&sampler->earlier);
	sampler->earlier = sampler->now;
	sampler->now = qps_fetch(sampler->filter);
	sampler->elapsed_ns = sampler->time ? now - sampler->time : 0;
	sampler->time = now;
}

void sampler_free(struct qp_sampler *sampler)
{
	qps_free(&sampler->earlier);
	qps_free(&sampler->now);
}
