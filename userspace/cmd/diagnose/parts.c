// SPDX-License-Identifier: GPL-2.0
/*
 * Which files are parts of one capture, and which come from the other end.
 *
 * Files that repeat each other's frames exactly are from one sniffer. Files that cover
 * the same time otherwise, or that saw the same packets, are from two. These relations
 * tie the files into groups, in which each file's side is known relative to the others.
 * If no group has two sides, there is one capture. Else each group is turned the way
 * that fits best to the files that have their sides already.
 */
#include "parts.h"
#include "scout.h"

/* Among fewer frames than this, no sender's IPv4 IDs have come round again. */
#define ID_SPACE 32768
/* Nor, among fewer than this, have any PSNs. */
#define PSN_SPACE (RF_PSN_MASK / 2)
/* A responder answers resends with its latest ACK, and does not repeat so many older ones. */
#define ACKS_CONVINCING 8

struct place {
	size_t group;
	bool side;
	bool settled;
	size_t sniffer;		/* its group, when only repeats have been joined */
	/* A stretch is a series of files in which each starts about where another ends. */
	size_t stretch;
	u64 stretch_frames;	/* in the first file of the stretch */
	char *stem;
};

struct sorting {
	struct surveys surveys;
	struct place *places;	/* one for each file */
	size_t count;
};

static void move_group(struct sorting *sorting, size_t from, size_t to, bool turn)
{
	struct place *place;

	for (place = sorting->places; place < sorting->places + sorting->count; place++) {
		if (place->group == from) {
			place->group = to;
			place->side ^= turn;
		}
	}
}

/* Return: false if that contradicts what is known, which then stays as it is. */
static bool relate(struct sorting *sorting, size_t first, size_t second, bool opposite)
{
	const struct place *a = &sorting->places[first], *b = &sorting->places[second];
	bool agrees = (a->side != b->side) == opposite;

	if (a->group == b->group)
		return agrees;
	move_group(sorting, b->group, a->group, !agrees);
	return true;
}

static void join_repeats(struct sorting *sorting)
{
	struct survey *files = sorting->surveys.files;
	size_t i, j;

	for (j = 0; j < sorting->count; j++) {
		struct part *later = &files[j].part;

		for (i = 0; i < j && later->repeated < later->frames; i++) {
			u64 repeated = files[j].start > files[i].end + files[i].disorder ? 0 :
				       frames_repeated(&files[i].part, later);

			if (repeated)
				relate(sorting, i, j, false);
			later->repeated = max(later->repeated, repeated);
		}
	}
}

/* Return: for how long both ran, beyond what one sniffer's stamps are out of order. */
static u64 time_shared(const struct survey *earlier, const struct survey *later)
{
	u64 depth = earlier->end - min(earlier->end, later->start);

	return depth > max(earlier->disorder, later->disorder) ? depth : 0;
}

/* A little is no proof: the only two stamps that are out of order may be those at a rotation. */
static bool are_simultaneous(const struct survey *earlier, const struct survey *later)
{
	u64 shorter = min(earlier->end - earlier->start, later->end - later->start);

	return time_shared(earlier, later) > min(CLOCK_STEP_NS, shorter / 2);
}

static void split_simultaneous(struct sorting *sorting)
{
	struct place *places = sorting->places;
	const struct survey *files = sorting->surveys.files;
	size_t i, j;

	for (i = 0; i < sorting->count; i++)
		places[i].sniffer = places[i].group;
	for (i = 0; i < sorting->count; i++)
		for (j = i + 1; j < sorting->count && files[j].start < files[i].end; j++)
			if (places[i].sniffer != places[j].sniffer &&
			    are_simultaneous(&files[i], &files[j]) && !relate(sorting, i, j, true))
				die(STATUS_USAGE, "the files come from more than two sniffers: %s and %s cover the same time as each other, and as others. Give those of one end, or of two",
				    files[i].part.path, files[j].part.path);
}

/* @end and @silence are those of what comes before the file. */
static bool is_after_pause(const struct survey *file, u64 end, u64 silence)
{
	return file->start > end + 2 * max(silence, file->silence);
}

static void find_stretches(struct sorting *sorting)
{
	const struct survey *files = sorting->surveys.files;
	u64 end = 0, silence = 0;
	size_t first = 0, i;

	for (i = 0; i < sorting->count; i++) {
		if (is_after_pause(&files[i], end, silence)) {
			first = i;
			silence = 0;
		}
		end = max(end, files[i].end);
		silence = max(silence, files[i].silence);
		sorting->places[i].stretch = first;
		sorting->places[first].stretch_frames += files[i].part.frames;
	}
}

/*
 * Whether two sniffers, whose clocks may disagree, saw the same packets. In the parts
 * of one capture, packets also recur: as resends, and when the PSNs come round again.
 */
static bool is_second_sighting(const struct sorting *sorting, const struct overlap *overlap)
{
	size_t first = min(overlap->sampled, overlap->other);
	size_t second = max(overlap->sampled, overlap->other);
	const struct survey *files = sorting->surveys.files;
	size_t stretch = sorting->places[first].stretch;
	u64 frames = sorting->places[stretch].stretch_frames;
	bool same_ids = overlap->numbered && overlap->is_late;
	bool repeats_all = overlap->sampled == first &&
			   overlap->acks >= max(files[first].acks_sampled, 2);

	if (stretch == sorting->places[second].stretch && files[second].start >= files[first].end)
		return (same_ids && frames < ID_SPACE) ||
		       (repeats_all && overlap->acks >= ACKS_CONVINCING && frames < PSN_SPACE);
	return same_ids || repeats_all || overlap->acks >= ACKS_CONVINCING ||
	       (overlap->apart > IDLE_NS &&
		(overlap->packets > 2 || files[first].part.frames == files[second].part.frames));
}

static void split_by_link_type(struct sorting *sorting)
{
	const struct survey *files = sorting->surveys.files;
	bool differ = false;
	size_t i;

	for (i = 1; i < sorting->count; i++)
		differ |= files[i].link_type != files->link_type;
	for (i = 1; differ && i < sorting->count; i++)
		relate(sorting, 0, i, files[i].link_type != files->link_type);
}

/* This evidence is weaker, and gives way to what is known. */
static void split_by_content(struct sorting *sorting)
{
	const struct surveys *surveys = &sorting->surveys;
	size_t i;

	find_stretches(sorting);
	for (i = 0; i < surveys->overlap_count; i++)
		if (is_second_sighting(sorting, &surveys->overlaps[i]))
			relate(sorting, surveys->overlaps[i].sampled, surveys->overlaps[i].other,
			       true);
}

/* Older ACKs recur, or a whole file does. A copy that follows its original at once is neither. */
static bool is_hint(const struct sorting *sorting, const struct overlap *overlap)
{
	const struct place *stretch = &sorting->places[sorting->places[overlap->other].stretch];

	if (overlap->numbered == sorting->surveys.files[overlap->sampled].part.frames)
		return true;
	return overlap->acks >= 2 && overlap->is_late && stretch->stretch_frames < PSN_SPACE;
}

/* Once it is certain that there are two ends, less is enough to tell their files apart. */
static void split_by_hints(struct sorting *sorting)
{
	const struct overlap *overlaps = sorting->surveys.overlaps, *overlap;
	const struct survey *files = sorting->surveys.files;
	size_t i, j;

	for (i = 0; i < sorting->count; i++)
		for (j = i + 1; j < sorting->count && files[j].start < files[i].end; j++)
			if (time_shared(&files[i], &files[j]))
				relate(sorting, i, j, true);
	for (overlap = overlaps; overlap < overlaps + sorting->surveys.overlap_count; overlap++)
		if (is_hint(sorting, overlap))
			relate(sorting, overlap->sampled, overlap->other, true);
}

/* tcpdump and dumpcap put numbers in the names of the parts, and gzip adds a suffix. */
static char *stem_of(const char *path)
{
	char *stem = checked(strdup(path)), *to = basename(stem);
	const char *from;

	for (from = basename(path); *from && strcmp(from, ".gz") != 0; from++)
		if (!isdigit((u8)*from))
			*to++ = *from;
	*to = '\0';
	return stem;
}

/* How well files fit a side. Each figure is for the best neighbour there. */
struct fit {
	u64 stems;	/* that are equal */
	u64 prefix;	/* the length that the names share */
	u64 gap;	/* in time */
};

static void add_fit(struct fit *sum, const struct sorting *sorting, size_t index, bool side)
{
	const struct survey *files = sorting->surveys.files;
	struct fit best = { .gap = U64_MAX };
	size_t i;

	for (i = 0; i < sorting->count; i++) {
		u64 end = files[min(i, index)].end, start = files[max(i, index)].start, prefix = 0;
		const char *a = files[i].part.path, *b = files[index].part.path;

		if (!sorting->places[i].settled || sorting->places[i].side != side)
			continue;
		while (a[prefix] && a[prefix] == b[prefix])
			prefix++;
		best.stems |= !strcmp(sorting->places[i].stem, sorting->places[index].stem);
		best.prefix = max(best.prefix, prefix);
		best.gap = min(best.gap, max(start, end) - min(start, end));
	}
	sum->stems += best.stems;
	sum->prefix += best.prefix;
	sum->gap += best.gap / NSEC_PER_USEC;
}

/* Return: more than 0 if, in @group, side 1 sees the packets of one direction after side 0. */
static s64 lag(const struct sorting *sorting, size_t group, int direction)
{
	const struct surveys *surveys = &sorting->surveys;
	s64 sum = 0;
	size_t i;

	for (i = 0; i < surveys->overlap_count; i++) {
		const struct overlap *overlap = &surveys->overlaps[i];
		const struct place *a = &sorting->places[overlap->sampled];
		const struct place *b = &sorting->places[overlap->other];

		if (a->group == group && b->group == group)
			sum += (b->side - a->side) * overlap->later[direction];
	}
	return sum;
}

static bool is_far_less(u64 gap, u64 other)
{
	return 8 * gap + CLOCK_STEP_NS / NSEC_PER_USEC < other;
}

/* The signs are taken in the order of their worth. */
static bool fits_better_turned(const struct sorting *sorting, size_t group, size_t settled)
{
	s64 agreement = lag(sorting, group, 0) * lag(sorting, settled, 0) +
			lag(sorting, group, 1) * lag(sorting, settled, 1);
	struct fit kept = {}, turned = {};
	size_t i;

	for (i = 0; i < sorting->count; i++) {
		if (sorting->places[i].group == group) {
			add_fit(&kept, sorting, i, sorting->places[i].side);
			add_fit(&turned, sorting, i, !sorting->places[i].side);
		}
	}
	if (kept.stems != turned.stems)
		return turned.stems > kept.stems;
	if (agreement)
		return agreement < 0;
	if (kept.prefix == turned.prefix || is_far_less(kept.gap, turned.gap) ||
	    is_far_less(turned.gap, kept.gap))
		return turned.gap < kept.gap;
	return turned.prefix > kept.prefix;
}

static void settle(struct sorting *sorting, size_t index, size_t settled)
{
	size_t group = sorting->places[index].group, i;

	if (sorting->places[index].settled)
		return;
	if (group != settled)
		move_group(sorting, group, settled, fits_better_turned(sorting, group, settled));
	for (i = 0; i < sorting->count; i++)
		sorting->places[i].settled = sorting->places[i].group == settled;
}

/* It starts from a group that has both sides, and works outwards in time. */
static void choose_sides(struct sorting *sorting)
{
	size_t anchor = 0, settled, i;

	while (anchor < sorting->count && !sorting->places[anchor].side)
		anchor++;
	if (anchor == sorting->count)
		return;
	split_by_hints(sorting);
	settled = sorting->places[anchor].group;
	for (i = anchor; i < sorting->count; i++)
		settle(sorting, i, settled);
	for (i = anchor; i--;)
		settle(sorting, i, settled);
}

static void add_part(struct report *report, size_t index, struct part part)
{
	struct capture *capture = &report->captures[index];

	capture->parts = grown(capture->parts, capture->part_count, sizeof(part));
	capture->parts[capture->part_count++] = part;
	report->capture_count = max(report->capture_count, index + 1);
}

/* The first capture is that of the first file on the command line. */
static void add_parts(struct report *report, const struct sorting *sorting)
{
	const struct survey *files = sorting->surveys.files, *last[CAPTURES_MAX] = {};
	size_t first = 0, i;

	for (i = 0; i < sorting->count; i++)
		if (files[i].argument < files[first].argument)
			first = i;
	for (i = 0; i < sorting->count; i++) {
		bool other = sorting->places[i].side != sorting->places[first].side;
		const struct survey *before = last[other];
		struct part part = files[i].part;

		if (part.repeated >= part.frames)
			continue;
		part.follows_pause = before && files[i].start > before->end + CLOCK_STEP_NS &&
				     is_after_pause(&files[i], before->end, before->silence);
		add_part(report, other, part);
		last[other] = &files[i];
	}
}

static void sort_several(struct report *report, char **paths, size_t count)
{
	struct sorting sorting = { surveys_make(report, paths, count) };
	size_t i;

	sorting.count = sorting.surveys.count;
	if (!sorting.count)
		die(STATUS_USAGE, "none of the %zu files holds a frame", count);
	sorting.places = checked(calloc(sorting.count, sizeof(*sorting.places)));
	for (i = 0; i < sorting.count; i++)
		sorting.places[i] = (struct place){
			i, .stem = stem_of(sorting.surveys.files[i].part.path)
		};
	join_repeats(&sorting);
	split_simultaneous(&sorting);
	split_by_link_type(&sorting);
	split_by_content(&sorting);
	choose_sides(&sorting);
	add_parts(report, &sorting);

	for (i = 0; i < sorting.count; i++)
		free(sorting.places[i].stem);
	free(sorting.places);
	free(sorting.surveys.files);
	free(sorting.surveys.overlaps);
}

void parts_sort(struct report *report, char **paths, size_t count)
{
	size_t i;

	if (count == 1)
		add_part(report, 0, (struct part){ *paths });
	else
		sort_several(report, paths, count);
	for (i = 0; i < report->capture_count; i++) {
		struct capture *capture = &report->captures[i];

		capture->name = part_name(capture->parts);
		capture->label = capture->part_count == 1 ? escaped(capture->name) :
				 format_string("%s and %s", brief(escaped(capture->name)),
					       counted(capture->part_count - 1, "more part"));
	}
}
