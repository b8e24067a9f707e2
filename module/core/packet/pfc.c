// SPDX-License-Identifier: GPL-2.0
#include "pfc.h"

#define OPCODE_PFC 0x0101
#define QUANTA_OFFSET 4

/* @data has the RF_PFC_LEN bytes that follow the Ethernet header of a MAC control frame. */
bool rf_pfc_parse(struct rf_pfc_frame *frame, const u8 *data)
{
	size_t i;

	frame->priorities = data[3];
	for (i = 0; i < RDMAFAULT_PRIORITIES; i++)
		frame->quanta[i] = rf_be16(data + QUANTA_OFFSET + 2 * i);
	return rf_be16(data) == OPCODE_PFC;
}

/* Writes the RF_PFC_PADDED_LEN bytes that follow the Ethernet header. No quanta means XON. */
void rf_pfc_forge(u8 *data, u32 priority, u16 quanta)
{
	memset(data, 0, RF_PFC_PADDED_LEN);
	rf_put_be16(data, OPCODE_PFC);
	data[3] = BIT(priority);
	rf_put_be16(data + QUANTA_OFFSET + 2 * (size_t)priority, quanta);
}

/* A frame replaces the time that is left of a pause. Time must not go back between two calls. */
void rf_pause_set(struct rf_pause *pause, u64 ns, u64 now)
{
	if (now >= pause->until) {
		pause->earlier_ns = rf_pause_total(pause, now);
		pause->since = now;
		pause->reaction_bytes = RF_PFC_REACTION_BYTES;
	}
	pause->until = now + ns;
}

/* Return: from when a packet may start. If that is not after @now, the caller must send it. */
u64 rf_pause_ready_at(struct rf_pause *pause, u32 bytes, u64 now)
{
	if (now >= pause->until || pause->reaction_bytes <= 0 ||
	    now >= pause->since + RF_PFC_REACTION_NS)
		return pause->until;
	pause->reaction_bytes -= bytes;
	return 0;
}
