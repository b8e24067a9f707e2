// SPDX-License-Identifier: GPL-2.0
/*
 * What several files have in common. Where two hold the same traffic, the one that
 * starts later starts with packets that the other has. So one pass samples each file's
 * first packets between any two hosts, and a second looks for them in the other files.
 */
#include "parts.h"

#define ROUTES 256
#define SAMPLES_PER_ROUTE 64

struct sampled_packet {
	u64 print;
	u64 time;
	size_t argument;	/* of its file */
	size_t found_in;	/* the last file to have it, plus 1 */
};

struct samples {
	struct sampled_packet *packets;
	size_t count;
	/* By a hash of the two addresses. */
	struct {
		u16 first_id;
		bool ids_vary;	/* the sender gives each IPv4 packet a new ID */
	} routes[ROUTES];
};

/* CNPs are all alike. */
static bool is_telling(const struct frame *frame)
{
	return frame->kind == FRAME_RDMA && !(frame->pkt.kinds & RF_KIND(CNP));
}

static u32 route_hash(const struct rf_packet *pkt)
{
	return crc32_le(crc32_le(0, &pkt->src, sizeof(pkt->src)), &pkt->dst, sizeof(pkt->dst));
}

/* It is the same at both ends, whatever their link types and snap lengths. */
static u64 packet_print(const struct frame *frame)
{
	u64 destination = (u64)route_hash(&frame->pkt) << 32 | frame->pkt.dest_qpn;

	return destination * 0x9e3779b97f4a7c15ULL ^ fingerprint(frame);
}

static void add_time(struct survey *file, u64 time)
{
	if (!file->part.frames++)
		file->start = time;
	else if (time > file->end)
		file->silence = max(file->silence, time - file->end);
	else
		file->disorder = max(file->disorder, file->end - time);
	file->end = time;
}

static void survey_file(struct survey *file, struct samples *samples)
{
	struct reader *reader = reader_open(&file->part, true);
	u8 sampled[ROUTES] = {};
	struct frame frame;

	if (!reader)
		return;
	file->link_type = reader_link_type(reader);
	while (reader_next(reader, &frame)) {
		u8 route;

		add_time(file, frame.time);
		if (!is_telling(&frame))
			continue;
		route = route_hash(&frame.pkt) % ROUTES;
		if (sampled[route] == SAMPLES_PER_ROUTE)
			continue;
		sampled[route]++;
		samples->routes[route].first_id = samples->routes[route].first_id ?: frame.ip_id;
		samples->routes[route].ids_vary |= frame.ip_id != samples->routes[route].first_id;
		file->acks_sampled += !!(frame.pkt.kinds & RF_KIND(ACK));
		samples->packets = grown(samples->packets, samples->count,
					 sizeof(*samples->packets));
		samples->packets[samples->count++] = (struct sampled_packet){
			packet_print(&frame), frame.time, file->argument
		};
	}
	file->end = max(file->start, file->end);
	free(reader_close(reader));
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_prints(const void *left, const void *right)
{
	const struct sampled_packet *a = left, *b = right;

	return COMPARE(a->print, b->print);
}

static int compare_samples(const void *left, const void *right)
{
	const struct sampled_packet *a = left, *b = right;

	return compare_prints(a, b) ?: COMPARE(a->argument, b->argument) ?:
	       COMPARE(a->time, b->time);
}

/* Of a packet that a file has several times, the first sighting is kept. */
static void sort_samples(struct samples *samples)
{
	struct sampled_packet *packets = samples->packets;
	size_t kept = 1, i;

	qsort(packets, samples->count, sizeof(*packets), compare_samples);
	for (i = 1; i < samples->count; i++)
		if (packets[i].print != packets[kept - 1].print ||
		    packets[i].argument != packets[kept - 1].argument)
			packets[kept++] = packets[i];
	samples->count = kept;
}

static int compare_files(const void *left, const void *right)
{
	const struct survey *a = left, *b = right;

	return COMPARE(a->start, b->start) ?: COMPARE(a->end, b->end) ?:
	       strverscmp(a->part.path, b->part.path);
}

static void count_sighting(struct overlap *overlap, const struct sampled_packet *packet,
			   const struct frame *frame, bool ids_vary)
{
	u64 apart = max(frame->time, packet->time) - min(frame->time, packet->time);
	bool back = memcmp(&frame->pkt.src, &frame->pkt.dst, sizeof(frame->pkt.src)) > 0;

	overlap->packets++;
	overlap->acks += !!(frame->pkt.kinds & RF_KIND(ACK));
	overlap->numbered += ids_vary && frame->ip_id;
	overlap->is_late |= !is_echo_time(frame, frame->time - apart);
	overlap->apart = max(overlap->apart, apart);
	overlap->later[back] += COMPARE(frame->time, packet->time);
}

/* @found has an entry for each file on the command line. */
static void find_samples(const struct survey *file, struct samples *samples, struct overlap *found)
{
	struct sampled_packet *end = samples->packets + samples->count, *packet, key = {};
	struct reader *reader = reader_open(&file->part, false);
	struct frame frame;

	while (reader_next(reader, &frame)) {
		bool ids_vary;

		if (!is_telling(&frame))
			continue;
		ids_vary = samples->routes[route_hash(&frame.pkt) % ROUTES].ids_vary;
		key.print = packet_print(&frame);
		packet = bsearch(&key, samples->packets, samples->count, sizeof(key),
				 compare_prints);
		while (packet && packet > samples->packets && packet[-1].print == key.print)
			packet--;
		for (; packet && packet < end && packet->print == key.print; packet++) {
			if (packet->found_in != file->argument + 1)
				count_sighting(&found[packet->argument], packet, &frame, ids_vary);
			packet->found_in = file->argument + 1;
		}
	}
	free(reader_close(reader));
}

static void find_overlaps(struct surveys *surveys, struct samples *samples, size_t arguments)
{
	struct overlap *found = checked(calloc(arguments, sizeof(*found)));
	size_t other, sampled;

	sort_samples(samples);
	for (other = 0; other < surveys->count; other++) {
		memset(found, 0, arguments * sizeof(*found));
		find_samples(&surveys->files[other], samples, found);
		for (sampled = 0; sampled < surveys->count; sampled++) {
			struct overlap *overlap = &found[surveys->files[sampled].argument];

			if (sampled == other || !overlap->packets)
				continue;
			overlap->sampled = sampled;
			overlap->other = other;
			surveys->overlaps = grown(surveys->overlaps, surveys->overlap_count,
						  sizeof(*overlap));
			surveys->overlaps[surveys->overlap_count++] = *overlap;
		}
	}
	free(found);
}

/* The caller frees the two arrays. */
struct surveys surveys_make(struct report *report, char **paths, size_t count)
{
	struct surveys surveys = { checked(calloc(count, sizeof(*surveys.files))) };
	struct samples samples = {};
	size_t i;

	for (i = 0; i < count; i++) {
		struct survey file = { .part.path = paths[i], .argument = i };

		survey_file(&file, &samples);
		if (file.part.frames)
			surveys.files[surveys.count++] = file;
		else
			lines_add(&report->notes, "%s holds no frames.", brief(escaped(paths[i])));
	}
	qsort(surveys.files, surveys.count, sizeof(*surveys.files), compare_files);
	if (samples.count)
		find_overlaps(&surveys, &samples, count);
	free(samples.packets);
	return surveys;
}

/* Return: the length of the run that ends with either file, or 0 if they differ before that. */
static u64 read_in_step(struct reader *first, struct reader *second)
{
	u64 count = 1, a, b;

	for (; reader_skip(first, &a) && reader_skip(second, &b); count++)
		if (a != b)
			return 0;
	return count;
}

/*
 * Return: how many of the first frames of @later are also in @earlier. It is 0 unless the
 * files agree in every frame and time from there on, which two sniffers do not.
 */
u64 frames_repeated(const struct part *earlier, const struct part *later)
{
	u64 repeated = 0, tried = 0, wanted = 0, checksum;
	bool found = true;

	/* A mirror port can give one frame twice in a microsecond, so each match gets a try. */
	while (found && !repeated) {
		struct reader *first = reader_open(earlier, false);
		struct reader *second = reader_open(later, false);
		u64 at = 0;

		found = false;
		reader_skip(second, &wanted);
		while (!found && reader_skip(first, &checksum))
			found = ++at > tried && checksum == wanted;
		tried = at;
		if (found)
			repeated = read_in_step(first, second);
		free(reader_close(first));
		free(reader_close(second));
	}
	return repeated;
}
