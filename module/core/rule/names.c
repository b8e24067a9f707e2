// SPDX-License-Identifier: GPL-2.0
#include "names.h"
#include "selector.h"

const struct rf_counter_name rf_counter_names[__RDMAFAULT_C_COUNT] = {
	[RDMAFAULT_C_INJECTED] = { NULL, "injected" },
	[RDMAFAULT_C_TX_PACKETS] = { NULL, "tx_packets" },
	[RDMAFAULT_C_RX_PACKETS] = { NULL, "rx_packets" },
	[RDMAFAULT_C_TX_BYTES] = { NULL, "tx_bytes" },
	[RDMAFAULT_C_RX_BYTES] = { NULL, "rx_bytes" },
	[RDMAFAULT_C_RETRANSMITTED_PACKETS] = { NULL, "retransmitted_packets" },
	[RDMAFAULT_C_DUPLICATES] = { NULL, "duplicates_received" },
	[RDMAFAULT_C_RECOVERY_NS] = { NULL, "recovery_ns" },
	[RDMAFAULT_C_RETRANSMITS] = { "retransmits", "timeout" },
	{ "retransmits", "sequence" },
	{ "retransmits", "rnr" },
	{ "retransmits", "implied" },
	{ "retransmits", "unknown" },
	[RDMAFAULT_C_NAKS_SENT] = { "naks_sent", "sequence" },
	{ "naks_sent", "invalid" },
	{ "naks_sent", "access" },
	{ "naks_sent", "operation" },
	{ "naks_sent", "rnr" },
	[RDMAFAULT_C_NAKS_RECEIVED] = { "naks_received", "sequence" },
	{ "naks_received", "invalid" },
	{ "naks_received", "access" },
	{ "naks_received", "operation" },
	{ "naks_received", "rnr" },
	[RDMAFAULT_C_CE_RECEIVED] = { NULL, "ce_received" },
	[RDMAFAULT_C_CNPS_SENT] = { NULL, "cnps_sent" },
	[RDMAFAULT_C_CNPS_RECEIVED] = { NULL, "cnps_received" },
	[RDMAFAULT_C_POSTS] = { "posts", "send" },
	{ "posts", "write" },
	{ "posts", "read" },
	{ "posts", "atomic" },
	{ "posts", "reg_mr" },
	{ "posts", "local_inv" },
	{ "posts", "recv" },
	[RDMAFAULT_C_POST_ERRORS] = { NULL, "post_errors" },
	[RDMAFAULT_C_COMPLETIONS] = { "completions", "SUCCESS" },
	{ "completions", "LOC_LEN_ERR" },
	{ "completions", "LOC_QP_OP_ERR" },
	{ "completions", "LOC_EEC_OP_ERR" },
	{ "completions", "LOC_PROT_ERR" },
	{ "completions", "WR_FLUSH_ERR" },
	{ "completions", "MW_BIND_ERR" },
	{ "completions", "BAD_RESP_ERR" },
	{ "completions", "LOC_ACCESS_ERR" },
	{ "completions", "REM_INV_REQ_ERR" },
	{ "completions", "REM_ACCESS_ERR" },
	{ "completions", "REM_OP_ERR" },
	{ "completions", "RETRY_EXC_ERR" },
	{ "completions", "RNR_RETRY_EXC_ERR" },
	{ "completions", "LOC_RDD_VIOL_ERR" },
	{ "completions", "REM_INV_RD_REQ_ERR" },
	{ "completions", "REM_ABORT_ERR" },
	{ "completions", "INV_EECN_ERR" },
	{ "completions", "INV_EEC_STATE_ERR" },
	{ "completions", "FATAL_ERR" },
	{ "completions", "RESP_TIMEOUT_ERR" },
	{ "completions", "GENERAL_ERR" },
	[RDMAFAULT_C_WITHHELD] = { NULL, "responses_withheld" },
};

const struct rf_names rf_status_names = {
	&rf_counter_names[RDMAFAULT_C_COMPLETIONS].name, sizeof(*rf_counter_names),
	RDMAFAULT_WC_STATUSES
};

const char *rf_planes_name(u32 planes)
{
	return planes == (RF_WIRE | RF_VERBS) ? "both" : rf_plane_names[planes == RF_VERBS];
}
