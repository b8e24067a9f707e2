/* SPDX-License-Identifier: GPL-2.0 */
/* Sorting files into the captures that they are parts of. */
#ifndef RF_CMD_DIAGNOSE_PARTS_H
#define RF_CMD_DIAGNOSE_PARTS_H

#include "reader.h"

/* What a first look at a file shows. The times are the file's own. */
struct survey {
	struct part part;
	size_t argument;	/* its place on the command line */
	int link_type;
	u64 start, end;
	u64 silence;		/* the longest between two frames */
	u64 disorder;		/* the longest step back */
	u32 acks_sampled;
};

/* Those of one file's first packets that another file has too. */
struct overlap {
	size_t sampled, other;	/* indexes of surveys */
	u32 packets;
	u32 acks;
	u32 numbered;		/* with the same IPv4 ID, which a resend would not have */
	bool is_late;		/* too late to be a copy from another interface */
	u64 apart;		/* the longest time between the two sightings of one */
	/* For each direction of the traffic: how many the other file has later, less earlier. */
	s32 later[2];
};

struct surveys {
	struct survey *files;	/* by their starts */
	size_t count;
	struct overlap *overlaps;
	size_t overlap_count;
};

/* survey.c. Files with no frame are left out, and get a note. */
struct surveys surveys_make(struct report *report, char **paths, size_t count);
u64 frames_repeated(const struct part *earlier, const struct part *later);

/* parts.c. This fills in the names and the parts of the report's captures. */
void parts_sort(struct report *report, char **paths, size_t count);

#endif
