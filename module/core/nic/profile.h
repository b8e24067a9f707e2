/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A profile is what others have measured of a NIC: when it retransmits, when it gives up, and how
 * it reacts to congestion. The wire plane, the verbs engine and diagnose all take those from here.
 */
#ifndef RF_CORE_NIC_PROFILE_H
#define RF_CORE_NIC_PROFILE_H

#include "core/rule/syntax.h"

#define RF_ADAPTIVE_GAPS_MAX 12
#define RF_NIC_SETTINGS_TEXT_MAX 512

enum rf_nic_param {
#define RF_NIC_PARAM(id, ...) RF_NIC_##id,
#include "param_table.h"
	RF_NIC_PARAM_COUNT
};

/* This is a row of param_table.h. */
struct rf_nic_param_info {
	const char *name;
	const char *help;
	struct rf_syntax syntax;
};

/**
 * struct rf_nic_profile - the published behaviour of one NIC
 * @name: the word that selects it
 * @product: the NIC, as its maker calls it
 * @adaptive_gaps: the time before each adaptive retransmission, in units of 4.096 us. A gap is
 *	used while it is no longer than the QP's nominal ACK timeout. The list ends with 0.
 * @timeout_floor: a lower value of the attribute "timeout" counts as this one
 * @timeout_factor: the regular timeouts come this many nominal ACK timeouts apart
 * @resends_at_zero: the NIC retransmits this often even if retry_cnt is 0
 * @rnr_percent: the wait after an RNR NAK, as a percentage of the time that the NAK asks for
 * @cnp_with_nak: a CNP goes with each sequence NAK
 * @vendor_errs: the vendor_err of a completion, for each status
 * @params: the defaults of the parameters that a link can change
 */
struct rf_nic_profile {
	const char *name;
	const char *product;
	u32 adaptive_gaps[RF_ADAPTIVE_GAPS_MAX];
	u8 timeout_floor;
	u8 timeout_factor;
	u8 resends_at_zero;
	u16 rnr_percent;
	bool cnp_with_nak;
	u8 vendor_errs[RDMAFAULT_WC_STATUSES];
	u64 params[RF_NIC_PARAM_COUNT];
};

/* A link's settings are a profile and its parameters. @profile is NULL for "none". */
struct rf_nic_settings {
	const struct rf_nic_profile *profile;
	u64 params[RF_NIC_PARAM_COUNT];
};

enum rf_nic_id { RF_NIC_CONNECTX6, RF_NIC_COUNT };

extern const struct rf_nic_profile rf_nic_profiles[RF_NIC_COUNT];
extern const struct rf_nic_param_info rf_nic_params[RF_NIC_PARAM_COUNT];

/* profile.c. With a NULL profile, these give the times of the InfiniBand specification. */
u64 rf_nic_timeout_after(const struct rf_nic_profile *nic, u8 timeout, u64 elapsed);
u64 rf_nic_time_to_failure(const struct rf_nic_profile *nic, u8 timeout, u8 retry_cnt);
u64 rf_nic_rnr_wait(const struct rf_nic_profile *nic, u8 code);

/* settings.c */
const struct rf_nic_profile *rf_nic_profile_find(const char *name);
bool rf_nic_settings_parse(struct rf_scan *scan, struct rf_nic_settings *settings);
void rf_nic_settings_print(struct rf_text *text, const struct rf_nic_settings *settings);

#endif
