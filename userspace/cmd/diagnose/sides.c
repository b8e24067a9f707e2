// SPDX-License-Identifier: GPL-2.0
/*
 * Captures from both ends. Their clocks need not agree, and they need not start
 * together: a second reading counts, in each, the packets with the PSNs that the
 * requester went back over. What one has more of was lost between them.
 */
#include "track.h"

#define RANGES_MAX 65536
/* How far apart the PSNs of one connection may be in the two files. */
#define PSN_SLACK 1024

struct match {
	struct track *side[2];
	/* The side with more resends, if it has some that the other capture does not reach. */
	struct track *fuller;
};

static u32 distance(u32 from, u32 to)
{
	return (to - from) & RF_PSN_MASK;
}

/* Stops at RANGES_MAX, and where the PSNs have come full circle. */
void sample_add_range(struct sample *sample, u32 start, u32 end)
{
	struct rf_psn_range *last = sample->count ? &sample->ranges[sample->count - 1] : NULL;

	sample->full |= last && distance(sample->ranges->start, end) <
				distance(sample->ranges->start, last->end);
	if (sample->full)
		return;
	if (last && distance(sample->ranges->start, start) <=
		    distance(sample->ranges->start, last->end)) {
		last->end = end;
		return;
	}
	sample->ranges = grown(sample->ranges, sample->count, sizeof(*last));
	sample->ranges[sample->count++] = (struct rf_psn_range){ start, end };
	sample->full = sample->count == RANGES_MAX;
}

void sample_count(struct sample *sample, const struct frame *frame)
{
	size_t low = 0, high = sample->count;

	while (low < high) {
		size_t middle = (low + high) / 2;
		u32 origin = sample->ranges->start, at = distance(origin, frame->pkt.psn);

		if (at < distance(origin, sample->ranges[middle].start)) {
			high = middle;
		} else if (at >= distance(origin, sample->ranges[middle].end)) {
			low = middle + 1;
		} else {
			++*(frame->pkt.flags & RF_PKT_REQUEST ? &sample->requests :
								&sample->responses);
			return;
		}
	}
}

/* Whether the track's capture was running at @psn, give or take @slack. */
static bool reaches(const struct track *track, u32 psn, u32 slack)
{
	u32 from = rf_psn_add(track->connection.first_psn, -(s32)slack);

	return counter_of(&track->connection, RDMAFAULT_C_TX_PACKETS) > RF_PSN_MASK ||
	       distance(from, psn) <= distance(from, track->retx.requester.high + slack);
}

/* Both sides get the ranges of the one that saw more resends, as far as both captures reach. */
static void share_ranges(struct match *match)
{
	bool more = counter_of(&match->side[1]->connection, RDMAFAULT_C_RETRANSMITTED_PACKETS) >
		    counter_of(&match->side[0]->connection, RDMAFAULT_C_RETRANSMITTED_PACKETS);
	struct sample all = match->side[more]->sample;
	const struct rf_psn_range *range;
	int side;

	free(match->side[!more]->sample.ranges);
	for (side = 0; side < 2; side++)
		match->side[side]->sample = (struct sample){};
	for (range = all.ranges; range < all.ranges + all.count; range++) {
		if (!reaches(match->side[!more], range->start, 0) &&
		    !reaches(match->side[!more], rf_psn_add(range->end, -1), 0)) {
			match->fuller = match->side[more];
			continue;
		}
		for (side = 0; side < 2; side++)
			sample_add_range(&match->side[side]->sample, range->start, range->end);
	}
	free(all.ranges);
}

/* Requests are damaged and marked on the way, so it is the far end that sees that. */
static void take_if_more(struct tally *near, const struct tally *far)
{
	if (far->count > near->count) {
		*near = *far;
		near->first.far = true;
	}
}

/* The requester's end has the more requests, the fewer responses and the longer round trips. */
static void conclude(struct match *match)
{
	const struct sample *first = &match->side[0]->sample, *second = &match->side[1]->sample;
	s64 requests = (s64)(first->requests - second->requests);
	bool one_way = match->side[0]->connection.one_way || match->side[1]->connection.one_way;
	s64 responses = one_way ? 0 : (s64)(second->responses - first->responses);
	bool far = requests + responses ? requests + responses > 0 :
		   rtt_percentile(&match->side[0]->connection.qp.rtt, 50) >=
		   rtt_percentile(&match->side[1]->connection.qp.rtt, 50);
	bool other = match->fuller ? match->fuller == match->side[0] : far;
	struct connection *told = &match->side[!other]->connection;

	match->side[other]->superseded = true;
	told->compared = first->count || !counter_of(told, RDMAFAULT_C_RETRANSMITTED_PACKETS);
	told->requests_lost = max(far ? requests : -requests, 0);
	told->responses_lost = max(far ? responses : -responses, 0);
	/* A capture of one direction tells nothing of the other. */
	if (one_way)
		told->compared = told->requests_lost;
	take_if_more(&told->bad_icrcs, &match->side[other]->connection.bad_icrcs);
	take_if_more(&told->ce_marks, &match->side[other]->connection.ce_marks);
}

static int compare_tracks(const void *left, const void *right)
{
	const struct qp_record *a = &(*(struct track *const *)left)->connection.qp;
	const struct qp_record *b = &(*(struct track *const *)right)->connection.qp;

	return memcmp(&a->local, &b->local, sizeof(a->local)) ?:
	       memcmp(&a->peer, &b->peer, sizeof(a->peer)) ?: (int)a->rqpn - (int)b->rqpn;
}

/* A QP number may have served several connections, which their PSNs tell apart. */
static struct track *take_counterpart(struct track **sorted, size_t count, struct track *track)
{
	struct track **found = bsearch(&track, sorted, count, sizeof(track), compare_tracks);

	if (!found || !track->retx.requester.started)
		return NULL;
	while (found > sorted && !compare_tracks(found - 1, &track))
		found--;
	for (; found < sorted + count && !compare_tracks(found, &track); found++) {
		if (!(*found)->matched && (*found)->retx.requester.started &&
		    (reaches(track, (*found)->connection.first_psn, PSN_SLACK) ||
		     reaches(*found, track->connection.first_psn, PSN_SLACK))) {
			(*found)->matched = true;
			return *found;
		}
	}
	return NULL;
}

void sides_compare(struct report *report, struct reading readings[2])
{
	size_t count = readings[1].track_count, matched = 0, ranges = 0, i;
	struct track **sorted = checked(calloc(count + 1, sizeof(struct track *)));
	struct match *matches = checked(calloc(count + 1, sizeof(*matches)));

	for (i = 0; i < count; i++)
		sorted[i] = readings[1].tracks[i];
	qsort(sorted, count, sizeof(struct track *), compare_tracks);
	for (i = 0; i < readings[0].track_count; i++) {
		struct track *track = readings[0].tracks[i];
		struct track *other = take_counterpart(sorted, count, track);

		if (!other)
			continue;
		matches[matched] = (struct match){ { track, other } };
		share_ranges(&matches[matched++]);
		ranges += track->sample.count;
	}
	for (i = 0; ranges && i < 2; i++) {
		struct reading again = { report->captures[i], .earlier = &readings[i] };

		reading_run(&again, report);
		if (again.capture.frames < readings[i].capture.frames)
			die(STATUS_REFUSED, "%s could not be read a second time",
			    again.capture.name);
		reading_free(&again);
	}
	for (i = 0; i < matched; i++)
		conclude(&matches[i]);
	if (count + readings[0].track_count > 2 * matched)
		lines_add(&report->notes, "For %s, only one of the captures has requests, so the two cannot be compared.",
			  counted(count + readings[0].track_count - 2 * matched, "connection"));
	free(matches);
	free(sorted);
}
