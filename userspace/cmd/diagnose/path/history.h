/* SPDX-License-Identifier: GPL-2.0 */
/* history.c records these facts as a capture is read, and the other files draw conclusions. */
#ifndef RF_CMD_DIAGNOSE_HISTORY_H
#define RF_CMD_DIAGNOSE_HISTORY_H

#include "path.h"

#define SIZES_IN_FLIGHT 4
#define RECENT_MESSAGES 32
#define RECENT_GAPS 16
#define SILENCES_MAX 256

/* In a silence, requests timed out, and no response passed between two hosts. */
struct silence {
	u64 start, end;
	u64 last_response;	/* This one came before the silence. */
	u64 lost_until;		/* A request that was sent at this time was still lost. */
	u64 timeouts;
	u64 answered;		/* In this many, the sniffer had seen the response. */
	u32 connections;
	u32 most_tries;
};

/* The sniffer saw the PSN at the end of a gap before the PSNs in it. */
struct gap {
	struct rf_psn_range psns;
	u16 id_before, id_after;
	int balance;		/* Its start has since come this many more times than its end. */
	bool with_nak, late;
};

/* These count the gaps that drew a NAK, and those of them whose request was only late. */
struct gap_counts {
	u64 with_nak, late;
};

/* A path is both directions between two addresses, as one capture shows them. */
struct path {
	struct rf_addr ends[2];		/* These are the key, and the lower one is first. */
	u64 last_response;
	u64 requests, timeouts;
	struct gap_counts gap_counts;	/* These are the sums for its connections. */
	struct silence current;
	struct silence *silences;	/* If there are too many, these are the first. */
	size_t silence_count;
	/* This is the first stall that never ended, of a packet that was not too large. */
	const struct stall *small_stall;
};

struct path_history {
	struct path *path;
	u64 silence_start;	/* The connection is counted in the silence that began then. */
	u64 last_request;
	u32 acked, high;	/* These are the tracker's, after the last packet. */
	u16 sport, vlan;
	u8 dscp;
	bool udp;

	/* Each size is a payload's. Those in flight rise, and all exceed @largest_delivered. */
	u16 largest_delivered;
	u16 request_mtu, response_mtu;	/* These are 0 until a packet of that size is seen. */
	struct {
		u32 psn;
		u16 size;
	} in_flight[SIZES_IN_FLIGHT];
	u8 in_flight_count;
	/* If this READ response is asked for again, then only @delivered_before got through. */
	u32 largest_response_psn;
	u16 delivered_before;
	u16 largest_read_response;
	u16 request_mtu_min;	/* The number of PSNs that the READs take shows this. */
	struct message last_read;	/* It is empty if another request has followed. */

	/* These describe the connection's latest stall. */
	u16 stalled_size;	/* The request at which it stalled has this size, or asks for it. */
	bool stalled_on_read;
	bool tail_only;		/* The message's first packets never reach the sniffer. */
	bool got_first_response;	/* The sniffer saw the start of the READ's data. */
	bool path_was_silent;	/* No other connection between the hosts got a response. */
	bool answered;		/* The last retransmission was acknowledged. */
	u32 answered_tries;	/* This many earlier ones were, and were still repeated. */
	u64 last_gap;		/* This is the wait before the last retransmission. */
	bool sent_more;		/* New requests followed the last retransmission. */

	struct gap gaps[RECENT_GAPS];
	u32 gap_count;
	u16 last_id;
	struct gap_counts gap_counts;

	struct message messages[RECENT_MESSAGES];
	u32 message_count;
	bool full_packet_accepted;	/* The responder has acknowledged a packet of the MTU. */
};

struct path path_key(const struct connection *connection);
struct path *path_find(const struct capture *capture, const struct connection *connection);
bool connection_is_stuck(const struct report *report, const struct connection *connection);

/* reordering.c */
void gaps_add_request(struct path_history *history, const struct frame *frame);
void gaps_add_nak(struct path_history *history, u32 psn);

void explain_black_holes(struct report *report);
void explain_outages(struct report *report);
void explain_reordering(struct report *report);
void explain_mtu_mismatches(struct report *report);

#endif
