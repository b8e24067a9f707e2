// SPDX-License-Identifier: GPL-2.0
/*
 * This file decides which files are one rotated capture, and which come from a second sniffer.
 *
 * Files that repeat each other's frames exactly are from one sniffer. Other files that cover
 * the same time, or that hold the same packets, are from two. These relations join the files
 * into groups, within which each file's sniffer is known relative to the others. If no group
 * has two sniffers, there is one capture. Otherwise the groups are merged one at a time, each
 * with its two sniffers swapped if that fits the files that are already assigned better.
 */
#include "cmd/diagnose/report/input.h"
#include "files.h"

/* Within this many frames, no sender's IPv4 IDs wrap around. */
#define ID_SPACE 32768
/* Within this many frames, no PSNs wrap around. */
#define PSN_SPACE (RF_PSN_MASK / 2)
/* A responder answers a retransmission with its latest ACK, so it never repeats this many. */
#define ACKS_CONCLUSIVE 8

static void merge_group(struct file_set *set, size_t from, size_t to, bool swap)
{
	for_each_file(info, set) {
		if (info->group == from) {
			info->group = to;
			info->sniffer ^= swap;
		}
	}
}

/* If the relation contradicts an earlier one, this changes nothing and returns false. */
static bool relate(struct file_set *set, struct file_info *a, struct file_info *b,
		   bool two_sniffers)
{
	bool agrees = (a->sniffer != b->sniffer) == two_sniffers;

	if (a->group == b->group)
		return agrees;
	merge_group(set, b->group, a->group, !agrees);
	return true;
}

static void join_by_repeats(struct file_set *set)
{
	for_each_file(b, set) {
		struct file_info *a;

		for (a = set->files; a < b && b->file.repeated < b->file.frames; a++) {
			u64 repeated = b->start > a->end + a->longest_step_back ? 0 :
				       files_count_repeated(&a->file, &b->file);

			if (repeated)
				relate(set, a, b, false);
			b->file.repeated = max(b->file.repeated, repeated);
		}
	}
	for_each_file(a, set)
		a->repeat_group = a->group;
}

/* This returns how long both files ran, or 0 if out-of-order timestamps can explain it. */
static u64 shared_time(const struct file_info *earlier, const struct file_info *later)
{
	u64 shared = earlier->end - min(earlier->end, later->start);

	return shared > max(earlier->longest_step_back, later->longest_step_back) ? shared : 0;
}

/* A short shared time is no proof: timestamps may be out of order only where a file rotates. */
static bool are_simultaneous(const struct file_info *earlier, const struct file_info *later)
{
	u64 shorter = min(earlier->end - earlier->start, later->end - later->start);

	return shared_time(earlier, later) > min(CLOCK_STEP_NS, shorter / 2);
}

static void split_by_time(struct file_set *set)
{
	struct file_info *b;

	for_each_file(a, set)
		for (b = a + 1; b < set->files + set->count && b->start < a->end; b++)
			if (a->repeat_group != b->repeat_group && are_simultaneous(a, b) &&
			    !relate(set, a, b, true))
				die(STATUS_USAGE, "the files come from more than two sniffers: %s and %s cover the same time as each other and as other files. Give the files of one sniffer, or of two",
				    a->file.path, b->file.path);
}

static void split_by_link_type(struct file_set *set)
{
	bool differ = false;

	for_each_file(info, set)
		differ |= info->link_type != set->files->link_type;
	for_each_file(info, set)
		if (differ)
			relate(set, set->files, info, info->link_type != set->files->link_type);
}

/* @end and @longest_silence describe the files before this one. */
static bool follows_silence(const struct file_info *info, u64 end, u64 longest_silence)
{
	return info->start > end + 2 * max(longest_silence, info->longest_silence);
}

static void find_runs(struct file_set *set)
{
	struct file_info *run = set->files;
	u64 end = 0, longest_silence = 0;

	for_each_file(info, set) {
		if (follows_silence(info, end, longest_silence)) {
			run = info;
			longest_silence = 0;
		}
		end = max(end, info->end);
		longest_silence = max(longest_silence, info->longest_silence);
		info->run = run;
		run->run_frames += info->file.frames;
	}
}

/*
 * Common packets point to two sniffers, even if their clocks disagree. But packets also recur
 * in the files of one sniffer: as retransmissions, and when the PSNs wrap around.
 */
static bool proves_two_sniffers(const struct overlap *overlap)
{
	bool sampled_first = overlap->sampled < overlap->other;
	const struct file_info *first = sampled_first ? overlap->sampled : overlap->other;
	const struct file_info *second = sampled_first ? overlap->other : overlap->sampled;
	bool same_ids = overlap->same_ids && overlap->delayed;
	bool all_acks = sampled_first && overlap->acks >= max(first->acks_sampled, 2);
	bool many_acks = overlap->acks >= ACKS_CONCLUSIVE;

	if (first->run == second->run && second->start >= first->end)
		return (same_ids && first->run->run_frames < ID_SPACE) ||
		       (all_acks && many_acks && first->run->run_frames < PSN_SPACE);
	return same_ids || all_acks || many_acks ||
	       (overlap->longest_delay > IDLE_NS &&
		(overlap->packets > 2 || first->file.frames == second->file.frames));
}

/* Older ACKs recur, or a whole file does. A copy that follows its original at once is no hint. */
static bool suggests_two_sniffers(const struct overlap *overlap)
{
	return overlap->same_ids == overlap->sampled->file.frames ||
	       (overlap->acks >= 2 && overlap->delayed &&
		overlap->other->run->run_frames < PSN_SPACE);
}

/* Common packets are weaker evidence than time, so a contradiction is ignored. */
static void split_by_packets(struct file_set *set, bool (*two_sniffers)(const struct overlap *))
{
	for_each_overlap(overlap, set)
		if (two_sniffers(overlap))
			relate(set, overlap->sampled, overlap->other, true);
}

/* Once there are certainly two sniffers, weaker evidence is enough to tell their files apart. */
static void split_by_hints(struct file_set *set)
{
	struct file_info *b;

	for_each_file(a, set)
		for (b = a + 1; b < set->files + set->count && b->start < a->end; b++)
			if (shared_time(a, b))
				relate(set, a, b, true);
	split_by_packets(set, suggests_two_sniffers);
}

/* tcpdump and dumpcap number the files that they rotate, and gzip adds a suffix. */
static char *name_stem(const char *path)
{
	char *stem = checked(strdup(path)), *to = basename(stem);
	const char *from;

	for (from = basename(path); *from && strcmp(from, ".gz") != 0; from++)
		if (!isdigit((u8)*from))
			*to++ = *from;
	*to = '\0';
	return stem;
}

/* A fit compares files with a sniffer's assigned files. Each file adds its best value. */
struct fit {
	u64 equal_stems;
	u64 common_prefix;
	u64 gap_us;
};

static void fit_add(struct fit *sum, const struct file_set *set, const struct file_info *info,
		    bool sniffer)
{
	u64 equal_stem = 0, common_prefix = 0, gap = U64_MAX;

	for_each_file(other, set) {
		u64 end = (other < info ? other : info)->end, prefix = 0;
		u64 start = (other < info ? info : other)->start;
		const char *a = other->file.path, *b = info->file.path;

		if (!other->assigned || other->sniffer != sniffer)
			continue;
		while (a[prefix] && a[prefix] == b[prefix])
			prefix++;
		equal_stem |= !strcmp(other->name_stem, info->name_stem);
		common_prefix = max(common_prefix, prefix);
		gap = min(gap, max(start, end) - min(start, end));
	}
	sum->equal_stems += equal_stem;
	sum->common_prefix += common_prefix;
	sum->gap_us += gap / NSEC_PER_USEC;
}

/* The result is positive if sniffer 1 of @group sees the packets of @direction after sniffer 0. */
static s64 group_lag(const struct file_set *set, size_t group, int direction)
{
	s64 sum = 0;

	for_each_overlap(overlap, set)
		if (overlap->sampled->group == group && overlap->other->group == group)
			sum += (overlap->other->sniffer - overlap->sampled->sniffer) *
			       overlap->later[direction];
	return sum;
}

static bool is_much_closer(const struct fit *a, const struct fit *b)
{
	return 8 * a->gap_us + CLOCK_STEP_NS / NSEC_PER_USEC < b->gap_us;
}

/* The strongest evidence is tested first. */
static bool fits_better_swapped(const struct file_set *set, size_t group, size_t assigned)
{
	s64 agreement = group_lag(set, group, 0) * group_lag(set, assigned, 0) +
			group_lag(set, group, 1) * group_lag(set, assigned, 1);
	struct fit kept = {}, swapped = {};

	for_each_file(info, set) {
		if (info->group == group) {
			fit_add(&kept, set, info, info->sniffer);
			fit_add(&swapped, set, info, !info->sniffer);
		}
	}
	if (kept.equal_stems != swapped.equal_stems)
		return swapped.equal_stems > kept.equal_stems;
	if (agreement)
		return agreement < 0;
	if (kept.common_prefix == swapped.common_prefix || is_much_closer(&kept, &swapped) ||
	    is_much_closer(&swapped, &kept))
		return swapped.gap_us < kept.gap_us;
	return swapped.common_prefix > kept.common_prefix;
}

static void assign_group(struct file_set *set, size_t group, size_t assigned)
{
	if (group != assigned)
		merge_group(set, group, assigned, fits_better_swapped(set, group, assigned));
	for_each_file(info, set)
		info->assigned = info->group == assigned;
}

/* This starts from a group that has both sniffers, and works outwards in time. */
static void assign_sniffers(struct file_set *set)
{
	size_t anchor = 0, i;

	while (anchor < set->count && !set->files[anchor].sniffer)
		anchor++;
	if (anchor == set->count)
		return;
	split_by_hints(set);
	for (i = anchor; i < set->count; i++)
		assign_group(set, set->files[i].group, set->files[anchor].group);
	for (i = anchor; i--;)
		assign_group(set, set->files[i].group, set->files[anchor].group);
}

static void report_add_file(struct report *report, size_t index, struct capture_file file)
{
	*array_append(report->captures[index].files, report->captures[index].file_count) = file;
	report->capture_count = max(report->capture_count, index + 1);
}

/* The first file on the command line belongs to capture 0. */
static void report_add_files(struct report *report, const struct file_set *set)
{
	const struct file_info *first = set->files, *last[CAPTURES_MAX] = {};

	for_each_file(info, set)
		if (info->argument < first->argument)
			first = info;
	for_each_file(info, set) {
		bool index = info->sniffer != first->sniffer;
		const struct file_info *before = last[index];
		struct capture_file file = info->file;

		if (file.repeated >= file.frames)
			continue;
		file.follows_silence = before && info->start > before->end + CLOCK_STEP_NS &&
				       follows_silence(info, before->end, before->longest_silence);
		report_add_file(report, index, file);
		last[index] = info;
	}
}

static void group_several(struct report *report, char **paths, size_t count)
{
	struct file_set set = files_measure(report, paths, count);

	if (!set.count)
		die(STATUS_USAGE, "none of the %zu files holds a frame", count);
	for_each_file(info, &set) {
		info->group = info->argument;
		info->name_stem = name_stem(info->file.path);
	}
	find_runs(&set);
	join_by_repeats(&set);
	split_by_time(&set);
	split_by_link_type(&set);
	split_by_packets(&set, proves_two_sniffers);
	assign_sniffers(&set);
	report_add_files(report, &set);
}

/* This fills in the files, names and labels of the report's captures. */
void files_group(struct report *report, char **paths, size_t count)
{
	if (count == 1)
		report_add_file(report, 0, (struct capture_file){ *paths });
	else
		group_several(report, paths, count);
	array_for_each(capture, report->captures, report->capture_count) {
		capture->name = input_name(capture->files->path);
		capture->label = capture->file_count == 1 ? escaped(capture->name) :
				 format_string("%s and %s", temp_text(escaped(capture->name)),
					       count_text(capture->file_count - 1, "more file"));
	}
}
