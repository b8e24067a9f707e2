// SPDX-License-Identifier: GPL-2.0
/* One pass over a capture: each packet meets the scout, waits in a ring, and goes to its track. */
#include "track.h"

#define LOOKAHEAD 16384
#define PAUSERS_MAX 256

struct pass {
	struct reading *reading;
	const struct report *report;
	struct scout scout;
	u64 shift;		/* the sum of the steps back that the clock has made */
	u32 pause_part;
	u64 scouted;
	u64 icrcs_bad;		/* of those scouted */
	struct waiting {
		struct frame frame;
		struct end *sender;
	} ring[LOOKAHEAD];
};

static void add_pause(struct reading *reading, const struct frame *frame)
{
	const struct pause *pause = &frame->pause;
	struct pauser *pauser = reading->pausers, *end = pauser + reading->pauser_count;

	reading->capture.pfc_frames++;
	while (pauser < end && memcmp(pauser->mac, pause->mac, sizeof(pause->mac)))
		pauser++;
	if (pauser == end) {
		if (!pause->quanta || reading->pauser_count == PAUSERS_MAX)
			return;
		reading->pausers = grown(reading->pausers, reading->pauser_count, sizeof(*pauser));
		pauser = &reading->pausers[reading->pauser_count++];
		*pauser = (struct pauser){};
		memcpy(pauser->mac, pause->mac, sizeof(pause->mac));
	}
	tally_add(&pauser->frames, (struct moment){ frame->number, frame->time });
	pauser->priorities |= pause->priorities;
	pauser->whole_link |= pause->quanta && !pause->priorities;
	pauser->quanta += pause->quanta;
}

static void describe_requester(struct track *track, struct end *end)
{
	struct connection *connection = &track->connection;
	const struct rf_end *core = &end->core;

	track->end = end;
	connection->qp.local = core->key.local;
	connection->qp.peer = core->key.peer;
	connection->qp.connected = !core->key.own_qpn;
	connection->qp.rqpn = core->key.qpn;
	if (core->announced) {
		connection->timeout = core->cm.timeout;
		connection->retry_cnt = core->cm.retry_cnt;
		connection->rnr_retry = core->cm.rnr_retry;
	}
}

/* Of the requests of @end or, with @alone, of those that it answers and that are not seen. */
static struct track *add_track(struct pass *pass, struct end *end, bool alone,
			       const struct frame *frame)
{
	struct track *track = checked(calloc(1, sizeof(*track)));
	struct connection *connection = &track->connection;
	struct reading *reading = pass->reading;

	connection_init(connection);
	connection->qp.type = rf_type_names[end->core.key.type];
	connection->qp.reliable = end->core.key.type == RDMAFAULT_QPT_RC;
	connection->infiniband = frame->infiniband;
	connection->first_psn = frame->pkt.psn;
	connection->timeout = pass->report->assumed_timeout;
	if (alone) {
		connection->qp.local = end->core.key.peer;
		connection->qp.peer = end->core.key.local;
		connection->qp.lqpn = end->core.key.qpn;
		connection->lqpn_known = true;
	} else {
		describe_requester(track, end);
	}
	rf_retx_restart(&track->retx, 0);
	timer_configure(track);
	track->keeps_plot = pass->report->wants_plots && !reading->earlier;
	track->keeps_ranges = reading->keeps_ranges;
	track->index = reading->track_count;

	reading->tracks = grown(reading->tracks, reading->track_count, sizeof(struct track *));
	reading->tracks[reading->track_count++] = track;
	return track;
}

/* A CNP, like a response, goes to the requester. */
static struct track *track_for(struct pass *pass, struct end *sender, const struct frame *frame)
{
	struct end *requester = sender;

	if (!(frame->pkt.flags & RF_PKT_REQUEST)) {
		if (!mate_of(sender))
			ballot_close(sender);
		requester = mate_of(sender);
		/* Unless it answers the marks on READ responses. */
		if (frame->pkt.kinds & RF_KIND(CNP) && sender->requests &&
		    !(requester ? requester->requests : sender->responses_alone))
			return sender->requests;
	}
	if (requester)
		return requester->requests = requester->requests ?:
					     add_track(pass, requester, false, frame);
	return sender->responses_alone = sender->responses_alone ?:
					 add_track(pass, sender, true, frame);
}

static void count_signal(u64 *total, struct tally *tally, const struct frame *frame)
{
	++*total;
	if (tally)
		tally_add(tally, moment_of(frame));
}

/* If most are bad, that is the capture's doing: no connection could live so. */
static bool is_damaged(const struct pass *pass, const struct frame *frame)
{
	return frame->icrc_bad && 2 * pass->icrcs_bad <= pass->reading->capture.icrcs_checked;
}

static void analyse(struct pass *pass, const struct waiting *waiting)
{
	const struct reading *earlier = pass->reading->earlier;
	struct capture *capture = &pass->reading->capture;
	const struct frame *frame = &waiting->frame;
	const struct rf_packet *pkt = &frame->pkt;
	struct end *sender = waiting->sender;
	bool cnp = pkt->kinds & RF_KIND(CNP), damaged = is_damaged(pass, frame);
	struct track *track = NULL;

	if (!sender && frame->icrc_bad)
		tally_add(&capture->strays, moment_of(frame));
	else if (!sender)
		pass->reading->untracked++;
	else if (sender->core.key.type != RDMAFAULT_QPT_GSI)
		track = track_for(pass, sender, frame);
	if (track && !sieve_passes(track, sender, frame)) {
		capture->copies++;
		return;
	}
	if (frame->icrc_bad)
		count_signal(&capture->bad_icrcs, track ? &track->connection.bad_icrcs : NULL,
			     frame);
	if (rf_packet_is_marked(pkt))
		count_signal(&capture->ce_marks, track ? &track->connection.ce_marks : NULL, frame);
	if (cnp)
		count_signal(&capture->cnps, track ? &track->connection.cnps : NULL, frame);
	if (!track || cnp)
		return;

	if (!damaged && track_crosses_gap(track, frame))
		capture->parts[frame->pause_part].follows_gap = true;
	if (pkt->flags & RF_PKT_REQUEST && damaged)
		track_damaged_request(track, frame);
	else if (pkt->flags & RF_PKT_REQUEST)
		track_request(track, frame);
	else if (!damaged)
		track_response(track, frame);
	if (earlier && !damaged && track->index < earlier->track_count)
		sample_count(&earlier->tracks[track->index]->sample, frame);
}

static void take_packet(struct pass *pass, const struct frame *frame)
{
	struct waiting *slot = &pass->ring[pass->scouted % LOOKAHEAD];

	if (pass->scouted++ >= LOOKAHEAD)
		analyse(pass, slot);
	pass->reading->capture.icrcs_checked += frame->icrc_checked;
	pass->reading->headers_cut += frame->headers_cut;
	pass->icrcs_bad += frame->icrc_bad;
	slot->frame = *frame;
	slot->sender = is_damaged(pass, frame) ? scout_find(&pass->scout, frame) :
						 scout_see(&pass->scout, frame);
}

/* A NIC's queues stamp out of order, and a stall must not be negative. 0 means no time. */
static void keep_time_rising(struct pass *pass, struct frame *frame)
{
	struct capture *capture = &pass->reading->capture;
	u64 time = frame->time + pass->shift;

	if (frame->time && time < capture->end && capture->end - time > CLOCK_STEP_NS) {
		pass->shift += capture->end - time;
		capture->clock_steps++;
	}
	capture->end = max(capture->end, time ?: 1);
	capture->start = capture->start ?: capture->end;
	frame->time = capture->end;
}

static void read_part(struct pass *pass, struct part *part)
{
	struct reader *reader = reader_open(part, false);
	struct reading *reading = pass->reading;
	struct capture *capture = &reading->capture;
	struct frame frame;
	char *trouble;
	u64 i;

	for (i = 0; i < part->repeated && reader_skip(reader, NULL); i++)
		;
	part->first_frame = capture->frames + 1;
	if (part->follows_pause)
		pass->pause_part = part - capture->parts;
	while (reader_next(reader, &frame)) {
		frame.number = ++capture->frames;
		frame.pause_part = pass->pause_part;
		keep_time_rising(pass, &frame);
		reading->kinds[frame.kind]++;
		if (frame.kind == FRAME_RDMA)
			take_packet(pass, &frame);
		else if (frame.kind == FRAME_PAUSE)
			add_pause(reading, &frame);
	}
	trouble = reader_close(reader);
	/* Nothing is lost with a part that is cut off, if the next one overlaps it. */
	if (reading->trouble ||
	    (part + 1 < capture->parts + capture->part_count && part[1].repeated)) {
		free(trouble);
		return;
	}
	reading->trouble = trouble;
	reading->trouble_frame = capture->frames;
}

/*
 * Where a long part is missing, the PSNs jump so far that the scout takes them for a new
 * connection's. The answer that a connection last waited for may be in a missing part.
 */
static void forget_awaited(struct reading *reading)
{
	struct capture *capture = &reading->capture;
	size_t last_gap = 0, i, part;

	for (i = 0; i < reading->track_count; i++) {
		const struct track *track = reading->tracks[i];

		if (!track->end || !track->end->replaced || !track->retx.requester.timing)
			continue;
		for (part = track->pause_part + 1;
		     part < capture->part_count && !capture->parts[part].follows_pause; part++)
			;
		if (part < capture->part_count)
			capture->parts[part].follows_gap = true;
	}
	for (part = 0; part < capture->part_count; part++)
		if (capture->parts[part].follows_gap)
			last_gap = part;
	for (i = 0; i < reading->track_count; i++)
		if (reading->tracks[i]->pause_part < last_gap)
			reading->tracks[i]->retx.requester.timing = false;
}

void reading_run(struct reading *reading, const struct report *report)
{
	struct pass *pass = checked(calloc(1, sizeof(*pass)));
	struct capture *capture = &reading->capture;
	u64 i;

	pass->reading = reading;
	pass->report = report;
	for (i = 0; i < capture->part_count; i++)
		read_part(pass, &capture->parts[i]);
	capture->cut_off = reading->trouble;
	capture->packets = reading->kinds[FRAME_RDMA] + reading->kinds[FRAME_SNAPPED] +
			   reading->kinds[FRAME_UNREADABLE];

	for (i = pass->scouted - min(pass->scouted, LOOKAHEAD); i < pass->scouted; i++)
		analyse(pass, &pass->ring[i % LOOKAHEAD]);
	forget_awaited(reading);
	for (i = 0; i < reading->track_count; i++)
		track_finish(reading->tracks[i]);
	scout_free(&pass->scout);
	free(pass);
}

void reading_free(struct reading *reading)
{
	while (reading->track_count)
		track_free(reading->tracks[--reading->track_count]);
	free(reading->tracks);
	free(reading->pausers);
	free(reading->trouble);
}
