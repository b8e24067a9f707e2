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
};

const char *rf_planes_name(u32 planes)
{
	return planes == (RF_WIRE | RF_VERBS) ? "both" : rf_plane_names[planes == RF_VERBS];
}
