/* SPDX-License-Identifier: GPL-2.0 */
/* While a capture is read, record.c keeps these few figures about its packets and pause frames. */
#ifndef RF_CMD_DIAGNOSE_FABRIC_RECORD_H
#define RF_CMD_DIAGNOSE_FABRIC_RECORD_H

#include "fabric.h"

/* A sender's rate is measured over this many packets. */
#define RATE_WINDOW 32
/* A link is held if it passes less than one packet for this many pause frames. */
#define FRAMES_PER_PACKET 4

/* This counts the packets to one MAC address, or the responses on one interface. */
struct tally {
	u64 key;
	u64 packets[PRIORITIES];
};

/* A cluster is PSN gaps that lie close together, in the packets to one receiver. */
struct gap_cluster {
	u64 number;
	u64 first_packet, last_packet;
	u64 missing;
	struct rf_addr first_sender;
	bool several_senders;
	bool follows_silence;
};

/* This describes all data packets to one address. A silence separates two bursts. */
struct receiver {
	struct rf_addr addr;
	u64 packets;
	u64 first_time, last_time;
	u64 spacing;		/* This is a moving sum of the times between a burst's packets. */
	u64 idle;
	u64 burst_start;	/* This many packets came before the latest burst. */
	struct gap_cluster cluster;
	u64 last_overflow;	/* This is the number of the latest dense cluster. */
};

/* A direction is a connection's requests, or its responses. Data packets are those with payload. */
struct direction {
	struct tally *station;		/* It is NULL until the direction has had a packet. */
	struct tally *interface;
	struct receiver *receiver;	/* It is NULL until the direction has had data. */
	u64 last_time;
	u64 packets, bytes, marks;	/* These count the data packets. */
	u64 unbroken_marks;		/* The latest this many were all marked. */

	u32 next_psn, gap_psn;
	u64 gap_cluster;		/* It is 0 unless a gap awaits its retransmission. */
	u64 gaps;
	u64 overflows;			/* This many retransmissions filled dense clusters. */
	struct frame_ref first_gap;

	u64 window_start, last_window, fastest_window;
	struct event_count cnps;
	u64 packets_before_cnps;

	u8 src_mac[ETH_ALEN], dst_mac[ETH_ALEN];	/* These four are the first packet's. */
	u8 hop_limit;
	u8 priority;
};

enum { REQUESTS, RESPONSES, DIRECTIONS };

struct fabric_flow {
	struct direction directions[DIRECTIONS];
};

/* A hold is a pause that was renewed without a break, while next to no traffic passed. */
struct hold {
	struct frame_ref first;
	u64 last_time;
	u64 frames;
};

struct paused_priority {
	struct hold current, longest;
	u64 quanta;		/* The latest frame asked for these. */
	u64 tally_before;	/* This was the traffic's tally at the hold's second frame. */
	u64 paused_ns;		/* This is the time from each XOFF to its XON or renewal. */
};

/* Each entry of a capture's pause_sources has one of these, at the same index. */
struct pauser {
	struct tally *station, *interface;
	struct paused_priority priorities[PRIORITIES];
};

/* A log lasts as long as the process. */
struct fabric_log {
	void *stations, *interfaces, *receivers;	/* These are tsearch() trees. */
	struct pauser *pausers;
	size_t pauser_count;
};

static inline u64 hold_duration(const struct hold *hold)
{
	return hold->last_time - hold->first.time;
}

static inline bool mac_equal(const u8 *a, const u8 *b)
{
	return !memcmp(a, b, ETH_ALEN);
}

#endif
