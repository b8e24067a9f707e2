// SPDX-License-Identifier: GPL-2.0
/* These functions return text with the lifetime of temp_text(). */
#include "findings.h"

const char *finding_title(const struct finding *finding)
{
	const char *summary = count_text(finding->count, finding->noun);

	if (!finding->time_lost)
		return summary;
	return temp_format("%s: %s%s lost", summary, finding->estimated ? "about " : "",
			   duration_text(finding->time_lost));
}

const char *finding_frame_text(const struct finding *finding, struct frame_ref where)
{
	const struct capture *captures = finding->report->captures, *capture = finding->capture;
	bool two = finding->report->capture_count > 1;

	if (!where.frame)
		return clock_text(where.time);
	if (where.in_other_capture)
		capture = &captures[capture == captures];
	return temp_format("frame %llu%s%s at %.6fs", where.frame, two ? " of " : "",
			   two ? capture->label : "",
			   (double)(where.time - capture->start) / NSEC_PER_SEC);
}

/* This returns a space and a sentence that locates the first event, or "" for a bare count. */
const char *finding_first_text(const struct finding *finding, const struct event_count *events)
{
	if (!events->first.time)
		return "";
	return temp_format(" %s %s, PSN %u.",
			   events->count > 1 ? "The first is" : "See",
			   finding_frame_text(finding, events->first),
			   events->first.psn);
}
