/* SPDX-License-Identifier: GPL-2.0 */
/* Priority flow control (IEEE 802.1Qbb): its frames, and a transmitter that is paced and paused. */
#ifndef RF_CORE_PACKET_PFC_H
#define RF_CORE_PACKET_PFC_H

#include "packet.h"

#define RF_ETH_MAC_CONTROL 0x8808
/* These count from the end of the Ethernet header. A frame is padded to Ethernet's minimum. */
#define RF_PFC_LEN 20
#define RF_PFC_PADDED_LEN 46
#define RF_PFC_QUANTA_MAX 0xffff

/*
 * A cable and a MAC take time, so a transmitter starts packets for a little longer after a pause
 * was sent to it. This is what a port's headroom must absorb. The limit is in bytes as well as in
 * time, so that it is the same on a slow and on a fast machine.
 */
#define RF_PFC_REACTION_BYTES 4096
#define RF_PFC_REACTION_NS (2 * NSEC_PER_MSEC)

/* A transmitter that the scheduler has kept waiting makes up for this much lost time. */
#define RF_CATCH_UP_NS (4 * NSEC_PER_MSEC)

struct rf_pfc_frame {
	u8 priorities;			/* Each priority that the frame names has a bit. */
	u16 quanta[RDMAFAULT_PRIORITIES];
};

/* This is the latest pause of one priority at a transmitter. */
struct rf_pause {
	u64 since;
	u64 until;
	u64 earlier_ns;			/* The pauses before it lasted this long together. */
	s32 reaction_bytes;		/* This many may still be sent at its start. */
};

bool rf_pfc_parse(struct rf_pfc_frame *frame, const u8 *data);
void rf_pfc_forge(u8 *data, u32 priority, u16 quanta);
void rf_pause_set(struct rf_pause *pause, u64 ns, u64 now);
u64 rf_pause_ready_at(struct rf_pause *pause, u32 bytes, u64 now);

static inline u64 rf_pause_total(const struct rf_pause *pause, u64 now)
{
	return pause->earlier_ns + min(now, pause->until) - pause->since;
}

/* Linux leaves the PCP 0 unless it is told otherwise, so then the DSCP decides, as on mlx5. */
static inline u32 rf_packet_priority(const struct rf_packet *pkt)
{
	return pkt->vlan_tci >> 13 ?: pkt->traffic_class >> 5;
}

/* Return: the nanoseconds that @bytes take at this many bits per second, rounded up. */
static inline u64 rf_transmit_ns(u32 bytes, u64 rate)
{
	return div64_u64(8ULL * NSEC_PER_SEC * bytes + rate - 1, rate);
}

/* Return: the time at which a packet counts as sent, if it could have been sent at @ready_at. */
static inline u64 rf_transmit_start(u64 ready_at, u64 now)
{
	return ready_at + RF_CATCH_UP_NS < now ? now - RF_CATCH_UP_NS : ready_at;
}

#endif
