/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_CMD_DIAGNOSE_FABRIC_INTERNAL_H
#define RF_CMD_DIAGNOSE_FABRIC_INTERNAL_H

#include "cmd/diagnose/findings/fabric.h"
#include "record.h"

/* These are what a long queue does to the connections that wait in it. */
#define QUEUE_EFFECTS (CAUSE_BIT(SLOW) | CAUSE_BIT(ECN))

/* A stream is the data that one RC QP sends, whether in requests or in READ responses. */
struct stream {
	struct rf_addr src, dst;	/* They are not set for a driver's count of a whole port. */
	/* In a capture these are the same. Live, one is NULL if that QP is not in the report. */
	const struct connection *sender, *receiver;
	const struct direction *seen;	/* It is NULL in a live report. */
	u64 packets, bytes, marks;
};

/* The streams are sorted by destination, and then by source. */
struct streams {
	struct stream *all;
	size_t count;
};

/* This is a pause that does not end, as a capture or the live counters show it. */
struct stuck_pause {
	const char *priority;	/* This is "priority 3" or "the whole link". */
	u64 duration;
	u64 frames;
	bool lasts;		/* It was still in force at the end. */
};

/* streams.c */
struct streams streams_collect(const struct report *report);
/* Return: the end of the streams that have the same destination as @first. */
const struct stream *streams_next_receiver(const struct streams *streams,
					   const struct stream *first);
void stream_explain(struct finding *cause, const struct stream *stream, u64 effects);
const char *stream_end_text(const struct stream *stream, bool sender);
void stream_blame(struct finding *finding, const struct stream *stream, bool sender);

/* fabric.c */
void fabric_explain_pauses(struct finding *cause, u8 priorities);
void fabric_explain_port(struct finding *cause, u64 effects);

/* stuck.c */
struct finding storm_init(struct report *report, const struct stuck_pause *pause);
void storm_blame_nic(struct finding *finding, const struct stuck_pause *pause, const char *nic);
void storm_blame_unknown(struct finding *finding, const struct stuck_pause *pause,
			 const char *sender);
struct finding deadlock_init(struct report *report, const struct stuck_pause *pause,
			     const char *cycle);
const char *stuck_time_text(const struct stuck_pause *pause);
void stuck_explain_connection(struct finding *cause, const struct connection *connection);

/* These return true if they find a pause that does not end. */
bool explain_captured_pauses(struct report *report);
bool explain_live_pauses(struct report *report, const struct streams *streams);
/* Return: a bit for each priority that pause frames stopped on @link in the live interval. */
u8 live_paused_priorities(const struct report *report, const char *link);

void explain_overflows(struct report *report, const struct streams *streams);
void explain_ignored_cnps(struct report *report, const struct streams *streams);
void explain_shared_priorities(struct report *report, const struct streams *streams);

#endif
