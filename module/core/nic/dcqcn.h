/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The sender's half of DCQCN (Zhu et al., SIGCOMM 2015), for one QP. It keeps no timer: each call
 * first catches up with the time that has passed. Rates are in bits per second, in the lab's scale.
 */
#ifndef RF_CORE_NIC_DCQCN_H
#define RF_CORE_NIC_DCQCN_H

#include "profile.h"

/* All zero is a QP that sends at the line rate. */
struct rf_dcqcn {
	u64 rate;		/* It is 0 while the QP is not limited. */
	u64 target;
	u64 cut_at;
	u64 increased_at;	/* The timer for increases was last started at this time. */
	u64 alpha_at;		/* The period in which alpha was last updated began at this time. */
	u32 alpha;		/* This estimates the congestion, out of RF_DCQCN_ONE. */
	u32 bytes;		/* These were sent since the byte counter last expired. */
	u32 time_stage;		/* The timer has expired this often since the last cut. */
	u32 byte_stage;
	bool alpha_raised;	/* A CNP has raised alpha in its current period. */
};

#define RF_DCQCN_ONE BIT(30)

void rf_dcqcn_cnp(struct rf_dcqcn *dcqcn, const u64 *params, u64 now);
void rf_dcqcn_sent(struct rf_dcqcn *dcqcn, const u64 *params, u32 bytes);
u64 rf_dcqcn_rate(struct rf_dcqcn *dcqcn, const u64 *params, u64 now, u64 *changes_at);

/* Return: a parameter that is given in microseconds, as nanoseconds of the lab's time. */
static inline u64 rf_nic_param_ns(const u64 *params, enum rf_nic_param param)
{
	return params[param] * params[RF_NIC_SCALE] * NSEC_PER_USEC;
}

#endif
