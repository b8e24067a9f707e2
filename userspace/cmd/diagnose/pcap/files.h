/* SPDX-License-Identifier: GPL-2.0 */
/* overlap.c measures the files on the command line, and group.c sorts them into captures. */
#ifndef RF_CMD_DIAGNOSE_FILES_H
#define RF_CMD_DIAGNOSE_FILES_H

#include "frame.h"

/* The times are those of the file's own clock. */
struct file_info {
	struct capture_file file;
	size_t argument;	/* This is the file's position on the command line. */
	int link_type;
	u64 start, end;
	u64 longest_silence;
	u64 longest_step_back;
	u32 acks_sampled;

	size_t group;
	bool sniffer;		/* Files of a group are from one sniffer if this is equal. */
	bool assigned;		/* @sniffer is final. */
	size_t repeat_group;	/* Files that repeat each other's frames share this value. */
	/* In a run of files, each starts about where another ends. The first one has the total. */
	struct file_info *run;
	u64 run_frames;
	char *name_stem;
};

/* An overlap counts the packets from the start of @sampled that are also in @other. */
struct overlap {
	struct file_info *sampled, *other;
	u32 packets;
	u32 acks;
	u32 same_ids;		/* These match in an IPv4 ID, which a retransmission would not. */
	bool delayed;		/* Some are too far apart to be copies from another interface. */
	u64 longest_delay;
	s32 later[2];		/* Per direction, each adds 1 if later in @other, -1 if earlier. */
};

struct file_set {
	struct file_info *files;	/* They are sorted by their start times. */
	size_t count;
	struct overlap *overlaps;
	size_t overlap_count;
};

#define for_each_file(file, set) array_for_each(file, (set)->files, (set)->count)
#define for_each_overlap(each, set) array_for_each(each, (set)->overlaps, (set)->overlap_count)

struct file_set files_measure(struct report *report, char **paths, size_t count);
u64 files_count_repeated(const struct capture_file *earlier, const struct capture_file *later);

#endif
