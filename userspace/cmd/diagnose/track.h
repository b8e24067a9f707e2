/* SPDX-License-Identifier: GPL-2.0 */
/* One requester's packets, put through the module's classifier. */
#ifndef RF_CMD_DIAGNOSE_TRACK_H
#define RF_CMD_DIAGNOSE_TRACK_H

#include "scout.h"

#define RECENT_PSNS 128
#define TIMEOUT_CODES 32
#define RIVALS 2
#define PROBES 2

/* Tells a packet from the copies that other interfaces or a mirror port add. */
struct sieve {
	u32 vantage;		/* where its packets are taken from */
	u32 furthest;
	bool started;
	u64 last;		/* the fingerprint of the last packet... */
	u64 last_time;		/* ...or 0, if the other end has since given cause to repeat it */
	u32 recent[RECENT_PSNS][2];	/* by PSN: it and the IPv4 ID, of its last two packets */
};

/* Counts the answers to what a timeout made the requester send again. */
struct probe {
	struct rf_psn_range range;
	struct moment first;
	u64 stalled_since;
	u64 answered_at;
	u32 timeouts;
	u32 resent;
	u32 answers;
};

/* The PSNs that episodes went back over, and how many packets of a capture have them. */
struct sample {
	struct rf_psn_range *ranges;	/* rising, from the first */
	size_t count;
	bool full;
	u64 requests;
	u64 responses;
};

struct track {
	struct connection connection;
	struct end *end;	/* the requester; NULL if only its responses are seen */
	struct rf_retx_tracker retx;	/* takes a response that is not there for the sniffer's loss */
	/* As from the first and from the last such response on, but taking it for the network's. */
	struct rival {
		struct rf_retx_tracker retx;
		u64 missed_before;
		u64 frame;
	} *rivals;
	u8 rival_count;
	struct sieve sieves[2];	/* for requests and for responses */
	u32 cnp_vantage;

	u32 lowest;		/* PSN seen */
	s64 position;		/* of the last packet, from the first PSN and without wrapping */
	u64 sent_frames[RECENT_PSNS];	/* 0 for a PSN that was skipped */
	u64 nak_frames[__RDMAFAULT_CAUSE_COUNT];
	u64 missed_requests;
	u64 missed_responses;
	u64 gap_at;
	u64 sent_at;		/* the last request */
	u64 charged;		/* of the time lost, what has been put down to a cause */
	u32 stalls[TIMEOUT_CODES];	/* plain timeouts, by the code that they suggest */
	u32 flags_seen;
	bool length_unknown;	/* of the last request, a READ */
	struct probe probes[PROBES];
	u32 pause_part;		/* these two are of its last packet */
	u64 seen_at;

	bool keeps_plot;
	bool keeps_ranges;
	size_t index;		/* in its reading */
	struct sample sample;
	bool matched;		/* with a track of the other capture... */
	bool superseded;	/* ...from which the connection is reported */
};

/* sieve.c */
bool sieve_passes(struct track *track, const struct end *sender, const struct frame *frame);

/* track.c */
bool track_crosses_gap(struct track *track, const struct frame *frame);
void track_request(struct track *track, const struct frame *frame);
void track_damaged_request(struct track *track, const struct frame *frame);
void track_response(struct track *track, const struct frame *frame);
void track_finish(struct track *track);
void track_free(struct track *track);

/* timer.c */
void timer_configure(struct track *track);
enum rdmafault_cause timer_judge(struct track *track, const struct episode *episode, bool ignored);
void timer_see_resend(struct track *track, const struct frame *frame);
void timer_see_response(struct track *track, const struct frame *frame);
void timer_finish(struct track *track);

/* What is known after one reading of a capture. */
struct reading {
	struct capture capture;
	u64 kinds[FRAME_KINDS];
	u64 headers_cut;
	u64 untracked;
	char *trouble;		/* with the first part that ended early... */
	u64 trouble_frame;	/* ...after this frame */
	struct track **tracks;
	size_t track_count;
	struct pauser *pausers;
	size_t pauser_count;
	/* To set before it, like the name and the parts of @capture. */
	bool keeps_ranges;
	const struct reading *earlier;	/* of the same file, whose tracks get their samples */
};

/* reading.c */
void reading_run(struct reading *reading, const struct report *report);
void reading_free(struct reading *reading);

/* sides.c */
void sample_add_range(struct sample *sample, u32 start, u32 end);
void sample_count(struct sample *sample, const struct frame *frame);
void sides_compare(struct report *report, struct reading readings[2]);

#endif
