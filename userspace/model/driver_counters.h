/* SPDX-License-Identifier: GPL-2.0 */
/* Drivers have these counters in addition to those of core/counter_table.h. */
#ifndef RF_MODEL_DRIVER_COUNTERS_H
#define RF_MODEL_DRIVER_COUNTERS_H

enum driver_counter {
	DRIVER_ADAPTIVE_RETRANSMITS,
	DRIVER_OUT_OF_BUFFER,
	DRIVER_OUT_OF_SEQUENCE,
	DRIVER_RETRIES_EXCEEDED,
	DRIVER_RNR_RETRIES_EXCEEDED,
	DRIVER_ICRC_ERRORS,
	DRIVER_LINK_ERRORS,
	DRIVER_LINK_DOWNS,
	DRIVER_DISCARDS,
	DRIVER_PAUSES_RECEIVED,
	DRIVER_PAUSES_SENT,
	DRIVER_TRANSMIT_WAITS,
	DRIVER_COUNTERS
};

struct driver_counter_name {
	const char *name;
	const char *meaning;
};

extern const struct driver_counter_name driver_counters[DRIVER_COUNTERS];

#endif
