// SPDX-License-Identifier: GPL-2.0
#include "driver_counters.h"

const struct driver_counter_name driver_counters[DRIVER_COUNTERS] = {
	[DRIVER_ADAPTIVE_RETRANSMITS] = {
		"adaptive_retransmits", "Retransmits made before the ACK timeout expired" },
	[DRIVER_OUT_OF_BUFFER] = { "out_of_buffer", "Requests that found no receive posted" },
	[DRIVER_OUT_OF_SEQUENCE] = { "out_of_sequence", "Requests that arrived after a gap" },
	[DRIVER_RETRIES_EXCEEDED] = { "retries_exceeded", "QPs that exhausted retry_cnt" },
	[DRIVER_RNR_RETRIES_EXCEEDED] = { "rnr_retries_exceeded", "QPs that exhausted rnr_retry" },
	[DRIVER_ICRC_ERRORS] = { "icrc_errors", "Packets received with a bad ICRC" },
	[DRIVER_LINK_ERRORS] = { "link_errors", "Frames or symbols damaged on the link" },
	[DRIVER_LINK_DOWNS] = { "link_downs", "Times that the link went down" },
	[DRIVER_DISCARDS] = { "discards", "Packets that the port itself discarded" },
	[DRIVER_PAUSES_RECEIVED] = { "pauses_received", "Pause and PFC frames received" },
	[DRIVER_PAUSES_SENT] = { "pauses_sent", "Pause and PFC frames sent" },
	[DRIVER_TRANSMIT_WAITS] = {
		"transmit_waits", "Ticks in which an InfiniBand port had data and could not send" },
};
