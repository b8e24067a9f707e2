// SPDX-License-Identifier: GPL-2.0
#include "dcqcn.h"

/* mlx5 gives alpha and its gain with this many bits after the point. */
#define PARAM_BITS 10
#define BYTE_RESET_UNIT 64
/* This bounds the work of one call. An idle QP that is further behind is back at the line rate. */
#define INCREASES_MAX 1024

static u64 param_rate(const u64 *params, enum rf_nic_param param)
{
	return div64_u64(params[param] * 1000000, params[RF_NIC_SCALE]);
}

static u32 from_param(u64 value)
{
	return value * (RF_DCQCN_ONE >> PARAM_BITS);
}

static u32 times(u32 a, u32 b)
{
	return (u64)a * b / RF_DCQCN_ONE;
}

static void decay_alpha(struct rf_dcqcn *dcqcn, const u64 *params, u64 now)
{
	u64 period = rf_nic_param_ns(params, RF_NIC_ALPHA_PERIOD);
	u64 count = div64_u64(now - min(now, dcqcn->alpha_at), period);
	u32 gain = from_param(params[RF_NIC_ALPHA_G]);

	dcqcn->alpha_at += count * period;
	dcqcn->alpha_raised &= !count;
	for (; count; count >>= 1, gain = times(gain, gain))
		if (count & 1)
			dcqcn->alpha = times(dcqcn->alpha, gain);
}

/* Fast recovery only returns to the target. The two later phases also raise it. */
static void increase(struct rf_dcqcn *dcqcn, const u64 *params)
{
	u64 threshold = params[RF_NIC_THRESHOLD], line = params[RF_NIC_RATE];

	if (min(dcqcn->time_stage, dcqcn->byte_stage) > threshold)
		dcqcn->target += param_rate(params, RF_NIC_HAI_RATE);
	else if (max(dcqcn->time_stage, dcqcn->byte_stage) > threshold)
		dcqcn->target += param_rate(params, RF_NIC_AI_RATE);
	dcqcn->target = min(dcqcn->target, line);
	dcqcn->rate = (dcqcn->rate + dcqcn->target + 1) / 2;
	if (dcqcn->rate >= line - (line >> PARAM_BITS))
		*dcqcn = (struct rf_dcqcn){};
}

static void run_timer(struct rf_dcqcn *dcqcn, const u64 *params, u64 now)
{
	u64 period = rf_nic_param_ns(params, RF_NIC_TIME_RESET);

	if (now > dcqcn->increased_at + INCREASES_MAX * period)
		*dcqcn = (struct rf_dcqcn){};
	while (dcqcn->rate && now >= dcqcn->increased_at + period) {
		dcqcn->increased_at += period;
		dcqcn->time_stage++;
		increase(dcqcn, params);
	}
}

static void cut(struct rf_dcqcn *dcqcn, const u64 *params, u64 now)
{
	u64 alpha = dcqcn->alpha / (RF_DCQCN_ONE >> 2 * PARAM_BITS);
	u64 rate = dcqcn->rate - (dcqcn->rate * alpha >> (params[RF_NIC_GD] + PARAM_BITS));

	/* Otherwise a run of cuts keeps the first one's target, to which the rate soon returns. */
	if (params[RF_NIC_CLAMP] || dcqcn->byte_stage ||
	    (params[RF_NIC_CLAMP_ATI] && dcqcn->time_stage))
		dcqcn->target = dcqcn->rate;
	rate = max(rate, div64_u64(dcqcn->rate * params[RF_NIC_MIN_DEC_FAC], 100));
	rate = max(rate, param_rate(params, RF_NIC_MIN_RATE));
	dcqcn->rate = min(rate, dcqcn->rate);
	dcqcn->cut_at = now;
	dcqcn->increased_at = now;
	dcqcn->bytes = 0;
	dcqcn->time_stage = 0;
	dcqcn->byte_stage = 0;
}

void rf_dcqcn_cnp(struct rf_dcqcn *dcqcn, const u64 *params, u64 now)
{
	run_timer(dcqcn, params, now);
	if (!dcqcn->rate) {
		*dcqcn = (struct rf_dcqcn){
			.rate = params[RF_NIC_RATE],
			.target = params[RF_NIC_RATE],
			.alpha = from_param(params[RF_NIC_INITIAL_ALPHA]),
			.alpha_at = now,
			.alpha_raised = true,
		};
		cut(dcqcn, params, now);
		return;
	}
	decay_alpha(dcqcn, params, now);
	if (!dcqcn->alpha_raised)
		dcqcn->alpha += RF_DCQCN_ONE - from_param(params[RF_NIC_ALPHA_G]);
	dcqcn->alpha_raised = true;
	if (now >= dcqcn->cut_at + rf_nic_param_ns(params, RF_NIC_REDUCE_PERIOD))
		cut(dcqcn, params, now);
}

void rf_dcqcn_sent(struct rf_dcqcn *dcqcn, const u64 *params, u32 bytes)
{
	if (!dcqcn->rate)
		return;
	dcqcn->bytes += bytes;
	if (dcqcn->bytes < params[RF_NIC_BYTE_RESET] * BYTE_RESET_UNIT)
		return;
	dcqcn->bytes = 0;
	dcqcn->byte_stage++;
	increase(dcqcn, params);
}

/* Return: the QP's rate, or 0 if it is not limited. The timer next raises it at @changes_at. */
u64 rf_dcqcn_rate(struct rf_dcqcn *dcqcn, const u64 *params, u64 now, u64 *changes_at)
{
	if (dcqcn->rate)
		run_timer(dcqcn, params, now);
	*changes_at = dcqcn->increased_at + rf_nic_param_ns(params, RF_NIC_TIME_RESET);
	return dcqcn->rate;
}
