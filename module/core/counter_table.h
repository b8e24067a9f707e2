/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every counter of a QP. To add one, append a value to enum rdmafault_counter and a row here.
 * Netlink, debugfs, JSON, metrics and scenarios then have it.
 *
 *	RF_COUNTER(plane, ID, name, help, options...)
 *	RF_COUNTER_GROUP(plane, ID, name, member names, help, options...)
 *
 * The plane is the one that counts it: WIRE, VERBS or BOTH. ID follows RDMAFAULT_C_. The name
 * is the key in JSON, and also the field in struct rf_wire_counters or struct rf_verbs_counters.
 * A group has consecutive IDs, one for each member. The options set fields of
 * struct rf_counter_info.
 *
 * This file has no include guard: counters.h and counters.c expand it in several ways.
 */

RF_COUNTER(BOTH, INJECTED, injected, "Faults injected", .metric = "faults_injected")

RF_COUNTER_GROUP(WIRE, RETRANSMITS, retransmits, rf_cause_names,
		 "Times that a requester went back to an earlier PSN and retransmitted",
		 .label = "cause")
RF_COUNTER(WIRE, RETRANSMITTED_PACKETS, retransmitted_packets, "Request packets retransmitted")
RF_COUNTER(WIRE, RECOVERY_NS, recovery_ns, "Time lost to retransmissions",
	   .metric = "recovery_seconds", .is_time = true)
RF_COUNTER(WIRE, DUPLICATES, duplicates_received, "Duplicate requests received")
RF_COUNTER_GROUP(WIRE, NAKS_SENT, naks_sent, rf_nak_names, "NAKs sent", .label = "kind")
RF_COUNTER_GROUP(WIRE, NAKS_RECEIVED, naks_received, rf_nak_names, "NAKs received",
		 .label = "kind")
RF_COUNTER(WIRE, CNPS_SENT, cnps_sent, "Congestion notification packets sent")
RF_COUNTER(WIRE, CNPS_RECEIVED, cnps_received, "Congestion notification packets received")
RF_COUNTER(WIRE, WITHHELD, responses_withheld,
	   "Responses withheld from an rxe requester that would mishandle them",
	   .sparse = true, .module_only = true)
RF_COUNTER(WIRE, CE_RECEIVED, ce_received, "Packets received with an ECN congestion mark")
RF_COUNTER(WIRE, TX_PACKETS, tx_packets, "Packets sent")
RF_COUNTER(WIRE, RX_PACKETS, rx_packets, "Packets received")
RF_COUNTER(WIRE, TX_BYTES, tx_bytes, "Bytes sent")
RF_COUNTER(WIRE, RX_BYTES, rx_bytes, "Bytes received")

/* A request is counted when it is posted, and is subtracted again if the post fails. */
RF_COUNTER_GROUP(VERBS, POSTS, posts, rf_post_names, "Work requests posted", .label = "opcode",
		 .may_decrease = true)
RF_COUNTER(VERBS, POST_ERRORS, post_errors, "Posts by kernel ULPs that returned an error")
RF_COUNTER_GROUP(VERBS, COMPLETIONS, completions, rf_wc_status_names,
		 "Completions polled by kernel ULPs", .label = "status", .sparse = true)
