// SPDX-License-Identifier: GPL-2.0
/* A capture can hold one packet several times, and a copy must not count as a retransmission. */
#include "tracker.h"

/*
 * Requests are taken from the interface that shows them first, which is nearest to the requester.
 * Responses are taken from the same interface if they pass through it. If another interface
 * shows a new PSN first, the traffic has moved there.
 */
static bool is_on_other_interface(struct tracker *tracker, struct dedup *dedup,
				  const struct endpoint *sender, const struct frame *frame)
{
	const struct dedup *requests = &tracker->request_dedup;
	u32 way_back = requests->interface ^ 1;

	if (frame->cooked && dedup != requests && requests->started &&
	    sender->response_interfaces & 1ULL << way_back % 64)
		return frame->interface != way_back;
	if (!dedup->started || rf_psn_diff(frame->pkt.psn, dedup->highest_psn) > 0) {
		dedup->interface = frame->interface;
		dedup->highest_psn = frame->pkt.psn;
	}
	return frame->interface != dedup->interface;
}

/* A sender that varies its IPv4 IDs gives a retransmission a new ID. */
static bool has_known_id(struct dedup *dedup, const struct endpoint *sender,
			 const struct frame *frame)
{
	u32 *recent = dedup->ids[frame->pkt.psn % RECENT_PSNS];
	u32 id = frame->pkt.psn << 16 | frame->ip_id;

	if (!sender->ids_vary || !frame->ip_id)
		return false;
	if (recent[0] == id || recent[1] == id)
		return true;
	recent[1] = recent[0];
	recent[0] = id;
	return false;
}

/* A retransmission can also equal the packet before it, but not for a third of all packets. */
static bool is_mirrored(const struct dedup *dedup, const struct endpoint *endpoint,
			const struct frame *frame)
{
	return dedup->last_time && dedup->last_fingerprint == frame_fingerprint(frame) &&
	       frame->time - dedup->last_time < frame_copy_delay(frame) &&
	       3 * endpoint->repeats >= endpoint->packets;
}

bool dedup_is_copy(struct tracker *tracker, const struct endpoint *sender,
		   const struct frame *frame)
{
	bool response = frame->pkt.flags & RF_PKT_RESPONSE;
	struct dedup *dedup = response ? &tracker->response_dedup : &tracker->request_dedup;

	/* CNPs all look the same, so only the interface can identify a copy. */
	if (frame->pkt.kinds & RF_KIND(CNP)) {
		if (!tracker->connection.cnps.count)
			tracker->cnp_interface = frame->interface;
		return frame->interface != tracker->cnp_interface;
	}
	if (is_on_other_interface(tracker, dedup, sender, frame) ||
	    has_known_id(dedup, sender, frame) ||
	    is_mirrored(dedup, tracker->requester ?: sender, frame))
		return true;
	dedup->started = true;
	dedup->last_fingerprint = frame_fingerprint(frame);
	dedup->last_time = frame->time;
	(response ? &tracker->request_dedup : &tracker->response_dedup)->last_time = 0;
	return false;
}
