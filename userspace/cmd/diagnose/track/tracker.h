/* SPDX-License-Identifier: GPL-2.0 */
/* A tracker puts one connection's packets through the module's retransmit tracker. */
#ifndef RF_CMD_DIAGNOSE_TRACKER_H
#define RF_CMD_DIAGNOSE_TRACKER_H

#include "lookahead.h"

#define RECENT_PSNS 128
#define ALTERNATIVES 2
#define SPURIOUS_CHECKS 2

/* Each direction has this state, to recognise copies from other interfaces or a mirror port. */
struct dedup {
	u32 interface;		/* Only packets from this interface are used. */
	u32 highest_psn;
	bool started;
	u64 last_fingerprint;
	u64 last_time;		/* It is 0 if the peer has since given a reason to repeat. */
	u32 ids[RECENT_PSNS][2];	/* Each slot has the PSN and IPv4 ID of two packets. */
};

/* This counts responses to the PSNs that a timeout retransmitted, to see if it was spurious. */
struct spurious_check {
	struct rf_psn_range range;
	struct frame_ref first;
	u64 stalled_since;
	u64 answered_at;
	u32 timeouts, retransmits, responses;
};

/* These are the retransmitted PSNs, and the numbers of packets in one capture that carry them. */
struct psn_set {
	struct rf_psn_range *ranges;	/* They rise from the first, modulo 2^24. */
	size_t count;
	bool full;
	u64 requests, responses;
};

struct tracker {
	struct connection connection;
	struct endpoint *requester;	/* It is NULL if only responses were captured. */
	/*
	 * @retx assumes that the sniffer missed any response that is absent. The alternatives
	 * assume that the network lost it, from the first and from the last absent response on.
	 */
	struct rf_retx_tracker retx;
	struct alternative {
		struct rf_retx_tracker retx;
		u64 missed_responses;
		u64 frame;
	} *alternatives;
	u8 alternative_count;
	struct dedup request_dedup, response_dedup;
	u32 cnp_interface;

	u32 lowest_psn;
	u64 sent_frames[RECENT_PSNS];	/* A PSN that the capture skipped has the frame 0. */
	u64 nak_frames[__RDMAFAULT_CAUSE_COUNT];
	u64 missed_requests, missed_responses;
	u64 last_gap_time, last_request_time, last_packet_time;
	u32 last_segment;
	u32 flags_seen;
	bool read_length_unknown;	/* The last request was a READ of an unknown PSN count. */
	u32 timeouts_by_code[TIMEOUT_MAX + 1];	/* Each counts for the code that fits its stall. */
	struct spurious_check spurious_checks[SPURIOUS_CHECKS];

	/* These fields serve the comparison of two captures. */
	size_t index;
	bool records_psns;
	struct psn_set retransmitted;
	bool matched;
	bool superseded;		/* The other capture's tracker is reported instead. */
};

bool dedup_is_copy(struct tracker *tracker, const struct endpoint *sender,
		   const struct frame *frame);

bool tracker_skip_missing_file(struct tracker *tracker, const struct frame *frame);
void tracker_add_request(struct tracker *tracker, const struct frame *frame, bool damaged);
void tracker_add_response(struct tracker *tracker, const struct frame *frame);
void tracker_finish(struct tracker *tracker);

void ack_timeout_update(struct tracker *tracker);
enum rdmafault_cause ack_timeout_classify(struct tracker *tracker, const struct episode *episode,
					  bool after_nak);
void ack_timeout_add_retransmit(struct tracker *tracker, const struct frame *frame);
void ack_timeout_add_response(struct tracker *tracker, const struct frame *frame);
void ack_timeout_finish(struct tracker *tracker);

void psn_set_add(struct psn_set *set, u32 start, u32 end);
void psn_set_count_packet(struct psn_set *set, const struct rf_packet *pkt);

/* An analysis is one pass over a capture. The caller sets the first three fields. */
struct analysis {
	const struct report *report;
	struct capture *capture;
	const struct analysis *first_pass;	/* If set, packets are counted in its PSN sets. */
	u64 frames[FRAME_KINDS];
	u64 headers_cut;
	u64 untracked;
	struct tracker **trackers;
	size_t tracker_count;
};

void analysis_run(struct analysis *analysis);
void analysis_free(struct analysis *analysis);
void analyses_compare(struct report *report, struct analysis analyses[2]);

#endif
