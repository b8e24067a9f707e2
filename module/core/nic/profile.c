// SPDX-License-Identifier: GPL-2.0
/*
 * The profiles, and the times that follow from them. Documentation/nic.md has the full references.
 *
 * [U] unionxic/rdma-fault-characterization, harness/ack_timeout: a pair of ConnectX-6
 * [L] Yu et al., "Lumina", SIGCOMM 2023, section 6
 * [F] Fukuoka et al., ISPASS 2021
 * [N] NVIDIA, "DCQCN CC Parameters", in the DOCA documentation
 */
#include "core/packet/retx.h"
#include "profile.h"

#define GAP_UNIT_NS 4096ULL

const struct rf_nic_profile rf_nic_profiles[RF_NIC_COUNT] = {
	[RF_NIC_CONNECTX6] = {
		.name = "connectx6",
		.product = "ConnectX-6",
		/*
		 * [U] saw the first one after 12, 21, 38 or 71 ms, and the rest always at 71, 138,
		 * 239, 440, 977, 1,782, 3,930 and 8,225 ms.
		 */
		.adaptive_gaps = {
			9 << 10, 1 << 13, 1 << 14, 3 << 13, 3 << 14, 1 << 17, 3 << 16, 1 << 19,
			1 << 20
		},
		.timeout_floor = 16,	/* [U] */
		.timeout_factor = 2,	/* [U] */
		.resends_at_zero = 7,	/* [U] */
		.rnr_percent = 340,	/* [U] and [F] give 330 to 350. */
		.cnp_with_nak = true,	/* [L], [U] */
		/* [U] */
		.vendor_errs = { [5] = 0xf9, [9] = 0x8a, [10] = 0x88, [12] = 0x81, [13] = 0x87 },
		.params = {
			/* A port of 25 Gbit/s, slowed to what an emulated machine can carry. */
			[RF_NIC_RATE] = 250000000,
			[RF_NIC_SCALE] = 100,
			/* [N] */
			[RF_NIC_TIME_RESET] = 300,
			[RF_NIC_BYTE_RESET] = 32767,
			[RF_NIC_THRESHOLD] = 1,
			[RF_NIC_AI_RATE] = 5,
			[RF_NIC_HAI_RATE] = 50,
			[RF_NIC_MIN_DEC_FAC] = 50,
			[RF_NIC_MIN_RATE] = 1,
			[RF_NIC_GD] = 11,
			[RF_NIC_REDUCE_PERIOD] = 4,
			[RF_NIC_INITIAL_ALPHA] = 1023,
			[RF_NIC_ALPHA_G] = 1019,
			[RF_NIC_ALPHA_PERIOD] = 1,
			[RF_NIC_CLAMP] = 0,
			[RF_NIC_CLAMP_ATI] = 1,
			[RF_NIC_CNP_PERIOD] = 4,
			[RF_NIC_CNP_DSCP] = 48,
		},
	},
};

/* The ACK timer expires at the end of each adaptive gap, then at @regular, and then regularly. */
struct schedule {
	u32 adaptive_count;
	u64 adaptive_end;
	u64 regular;
	u64 interval;
};

static struct schedule schedule_of(const struct rf_nic_profile *nic, u8 timeout)
{
	u64 nominal = rf_ack_timeout_ns(max(timeout, nic->timeout_floor)), gap;
	struct schedule schedule = { .interval = nic->timeout_factor * nominal };

	while ((gap = nic->adaptive_gaps[schedule.adaptive_count] * GAP_UNIT_NS) &&
	       gap <= nominal) {
		schedule.adaptive_count++;
		schedule.adaptive_end += gap;
	}
	schedule.regular = schedule.adaptive_end + (gap ? min(gap, schedule.interval) :
							  schedule.interval);
	return schedule;
}

/*
 * Times count from when a request left, or from the last progress. Return: when the ACK timer next
 * expires after the time @elapsed, or RF_NEVER.
 */
u64 rf_nic_timeout_after(const struct rf_nic_profile *nic, u8 timeout, u64 elapsed)
{
	struct schedule schedule;
	u64 time = 0;
	u32 i;

	if (!timeout)
		return RF_NEVER;
	if (!nic)
		return elapsed + rf_ack_timeout_ns(timeout);
	schedule = schedule_of(nic, timeout);
	for (i = 0; i < schedule.adaptive_count && time <= elapsed; i++)
		time += nic->adaptive_gaps[i] * GAP_UNIT_NS;
	if (time > elapsed)
		return time;
	if (schedule.regular > elapsed)
		return schedule.regular;
	return schedule.regular +
	       (div64_u64(elapsed - schedule.regular, schedule.interval) + 1) * schedule.interval;
}

/* Return: how long a request that gets no answer takes to fail with status 12, or RF_NEVER. */
u64 rf_nic_time_to_failure(const struct rf_nic_profile *nic, u8 timeout, u8 retry_cnt)
{
	struct schedule schedule;
	u64 time = 0;
	u32 i;

	if (!timeout)
		return RF_NEVER;
	if (!nic)
		return (retry_cnt + 1) * rf_ack_timeout_ns(timeout);
	/* The adaptive retransmissions together use one retry. */
	schedule = schedule_of(nic, timeout);
	if (retry_cnt)
		return retry_cnt == 1 ? schedule.adaptive_end :
					schedule.regular + (retry_cnt - 2) * schedule.interval;
	for (i = 0; i <= nic->resends_at_zero; i++)
		time = rf_nic_timeout_after(nic, timeout, time);
	return time;
}

/* Return: how long a requester waits after an RNR NAK that has this timer. */
u64 rf_nic_rnr_wait(const struct rf_nic_profile *nic, u8 code)
{
	return div64_u64(rf_rnr_timer_ns(code) * (nic ? nic->rnr_percent : 100), 100);
}
