// SPDX-License-Identifier: GPL-2.0
#include "tracker.h"

#define RANGES_MAX 65536

/* The set stops growing at RANGES_MAX, or when the PSNs wrap around to its first range. */
void psn_set_add(struct psn_set *set, u32 start, u32 end)
{
	struct rf_psn_range *last = set->count ? &set->ranges[set->count - 1] : NULL;
	u32 origin = last ? set->ranges->start : start;

	set->full |= last && psn_distance(origin, end) < psn_distance(origin, last->end);
	if (set->full)
		return;
	if (last && psn_distance(origin, start) <= psn_distance(origin, last->end))
		last->end = end;
	else
		*array_append(set->ranges, set->count) = (struct rf_psn_range){ start, end };
	set->full = set->count == RANGES_MAX;
}

void psn_set_count_packet(struct psn_set *set, const struct rf_packet *pkt)
{
	size_t low = 0, high = set->count;

	while (low < high) {
		size_t middle = (low + high) / 2;
		u32 origin = set->ranges->start, at = psn_distance(origin, pkt->psn);

		if (at < psn_distance(origin, set->ranges[middle].start)) {
			high = middle;
		} else if (at >= psn_distance(origin, set->ranges[middle].end)) {
			low = middle + 1;
		} else {
			++*(pkt->flags & RF_PKT_REQUEST ? &set->requests : &set->responses);
			return;
		}
	}
}
