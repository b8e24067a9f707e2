// SPDX-License-Identifier: GPL-2.0
/*
 * If two files hold the same traffic, the one that starts later begins with packets that the
 * other also has. So one pass samples each file's first packets for each pair of addresses,
 * and a second pass looks for the samples in the other files.
 */
#include "files.h"

#define ADDR_BUCKETS 256
#define SAMPLES_PER_BUCKET 64

struct sample {
	u64 hash;
	u64 time;
	size_t argument;
	const struct file_info *last_found_in;
};

struct sample_set {
	struct sample *samples;
	size_t count;
	struct {
		u16 first_id;
		bool ids_vary;	/* The sender gives each IPv4 packet a new ID. */
	} buckets[ADDR_BUCKETS];
};

/* CNPs all look the same, so they identify no traffic. */
static bool can_be_sampled(const struct frame *frame)
{
	return frame->kind == FRAME_RDMA && !(frame->pkt.kinds & RF_KIND(CNP));
}

static u32 addr_hash(const struct rf_packet *pkt)
{
	return crc32_le(crc32_le(0, &pkt->src, sizeof(pkt->src)), &pkt->dst, sizeof(pkt->dst));
}

/* The hash is the same at both ends, whatever their link types and snap lengths are. */
static u64 packet_hash(const struct frame *frame)
{
	u64 destination = (u64)addr_hash(&frame->pkt) << 32 | frame->pkt.dest_qpn;

	return destination * GOLDEN_RATIO_64 ^ frame_fingerprint(frame);
}

static void add_time(struct file_info *info, u64 time)
{
	if (!info->file.frames++)
		info->start = time;
	else if (time > info->end)
		info->longest_silence = max(info->longest_silence, time - info->end);
	else
		info->longest_step_back = max(info->longest_step_back, info->end - time);
	info->end = time;
}

static void sample_file(struct file_info *info, struct sample_set *set)
{
	struct frame_stream *stream = frame_stream_open(&info->file, true);
	u8 sampled[ADDR_BUCKETS] = {};
	struct frame frame;

	if (!stream)
		return;
	info->link_type = frame_stream_link_type(stream);
	while (frame_stream_next(stream, &frame)) {
		u8 bucket;

		add_time(info, frame.time);
		if (!can_be_sampled(&frame))
			continue;
		bucket = addr_hash(&frame.pkt) % ADDR_BUCKETS;
		if (sampled[bucket] == SAMPLES_PER_BUCKET)
			continue;
		sampled[bucket]++;
		set->buckets[bucket].first_id = set->buckets[bucket].first_id ?: frame.ip_id;
		set->buckets[bucket].ids_vary |= frame.ip_id != set->buckets[bucket].first_id;
		info->acks_sampled += !!(frame.pkt.kinds & RF_KIND(ACK));
		*array_append(set->samples, set->count) =
			(struct sample){ packet_hash(&frame), frame.time, info->argument };
	}
	info->end = max(info->start, info->end);
	frame_stream_close(stream);
}

static int compare_hashes(const void *left, const void *right)
{
	const struct sample *a = left, *b = right;

	return COMPARE(a->hash, b->hash);
}

static int compare_samples(const void *left, const void *right)
{
	const struct sample *a = left, *b = right;

	return compare_hashes(a, b) ?: COMPARE(a->argument, b->argument) ?:
	       COMPARE(a->time, b->time);
}

/* If a file has a packet several times, only its earliest sample is kept. */
static void sort_samples(struct sample_set *set)
{
	struct sample *samples = set->samples;
	size_t kept = 1, i;

	qsort(samples, set->count, sizeof(*samples), compare_samples);
	for (i = 1; i < set->count; i++)
		if (samples[i].hash != samples[kept - 1].hash ||
		    samples[i].argument != samples[kept - 1].argument)
			samples[kept++] = samples[i];
	set->count = kept;
}

static int compare_files(const void *left, const void *right)
{
	const struct file_info *a = left, *b = right;

	return COMPARE(a->start, b->start) ?: COMPARE(a->end, b->end) ?:
	       strverscmp(a->file.path, b->file.path);
}

static void count_match(struct overlap *overlap, const struct sample *sample,
			const struct frame *frame, bool ids_vary)
{
	u64 delay = max(frame->time, sample->time) - min(frame->time, sample->time);
	bool direction = memcmp(&frame->pkt.src, &frame->pkt.dst, sizeof(frame->pkt.src)) > 0;

	overlap->packets++;
	overlap->acks += !!(frame->pkt.kinds & RF_KIND(ACK));
	overlap->same_ids += ids_vary && frame->ip_id;
	overlap->delayed |= delay >= frame_copy_delay(frame);
	overlap->longest_delay = max(overlap->longest_delay, delay);
	overlap->later[direction] += COMPARE(frame->time, sample->time);
}

/* @found has an entry for each file on the command line. */
static void find_samples(const struct file_info *info, struct sample_set *set,
			 struct overlap *found)
{
	struct sample *end = set->samples + set->count, *sample, key = {};
	struct frame_stream *stream = frame_stream_open(&info->file, false);
	struct frame frame;

	while (frame_stream_next(stream, &frame)) {
		bool ids_vary;

		if (!can_be_sampled(&frame))
			continue;
		ids_vary = set->buckets[addr_hash(&frame.pkt) % ADDR_BUCKETS].ids_vary;
		key.hash = packet_hash(&frame);
		sample = bsearch(&key, set->samples, set->count, sizeof(key), compare_hashes);
		while (sample && sample > set->samples && sample[-1].hash == key.hash)
			sample--;
		for (; sample && sample < end && sample->hash == key.hash; sample++) {
			if (sample->last_found_in != info)
				count_match(&found[sample->argument], sample, &frame, ids_vary);
			sample->last_found_in = info;
		}
	}
	frame_stream_close(stream);
}

static void find_overlaps(struct file_set *set, struct sample_set *samples, size_t arguments)
{
	struct overlap *found = checked(calloc(arguments, sizeof(*found)));

	sort_samples(samples);
	for_each_file(other, set) {
		memset(found, 0, arguments * sizeof(*found));
		find_samples(other, samples, found);
		for_each_file(sampled, set) {
			struct overlap *overlap = &found[sampled->argument];

			overlap->sampled = sampled;
			overlap->other = other;
			if (sampled != other && overlap->packets)
				*array_append(set->overlaps, set->overlap_count) = *overlap;
		}
	}
	free(found);
}

/* A file without frames gets a note and is left out. */
struct file_set files_measure(struct report *report, char **paths, size_t count)
{
	struct file_set set = { checked(calloc(count, sizeof(*set.files))) };
	struct sample_set samples = {};
	size_t i;

	for (i = 0; i < count; i++) {
		struct file_info info = { .file.path = paths[i], .argument = i };

		sample_file(&info, &samples);
		if (info.file.frames)
			set.files[set.count++] = info;
		else
			lines_add(&report->notes, "%s holds no frames.",
				  temp_text(escaped(paths[i])));
	}
	qsort(set.files, set.count, sizeof(*set.files), compare_files);
	if (samples.count)
		find_overlaps(&set, &samples, count);
	free(samples.samples);
	return set;
}

/* The last frames read are equal. This counts on to the end of either file, or returns 0. */
static u64 count_equal_frames(struct frame_stream *first, struct frame_stream *second)
{
	u64 count = 1, a, b;

	for (; frame_stream_skip(first, &a) && frame_stream_skip(second, &b); count++)
		if (a != b)
			return 0;
	return count;
}

/*
 * This returns how many frames at the start of @later are also in @earlier. It returns 0 unless
 * every frame and timestamp agrees from there on, which is never so for two sniffers.
 */
u64 files_count_repeated(const struct capture_file *earlier, const struct capture_file *later)
{
	u64 repeated = 0, tried = 0, wanted = 0, checksum;
	bool found = true;

	/* A mirror port can deliver a frame twice in one microsecond, so every match is tried. */
	while (found && !repeated) {
		struct frame_stream *first = frame_stream_open(earlier, false);
		struct frame_stream *second = frame_stream_open(later, false);
		u64 at = 0;

		found = false;
		frame_stream_skip(second, &wanted);
		while (!found && frame_stream_skip(first, &checksum))
			found = ++at > tried && checksum == wanted;
		tried = at;
		if (found)
			repeated = count_equal_frames(first, second);
		frame_stream_close(first);
		frame_stream_close(second);
	}
	return repeated;
}
