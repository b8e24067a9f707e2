// SPDX-License-Identifier: GPL-2.0
/* A frame stream reads one pcap or pcapng file, which may be gzipped or a pipe. */
#include <pcap/pcap.h>
#include <stdio_ext.h>
#include <unistd.h>

#include "cmd/diagnose/report/input.h"
#include "pcapng.h"
#include "readahead.h"

#define BUFFER_LEN (128 * 1024)
/* A shorter file is not worth a thread. */
#define READAHEAD_AFTER_FRAMES 4096
#define PROGRESS_FRAMES 16384
#define PROGRESS_NS (100 * NSEC_PER_MSEC)
/* The number of a pcapng interface goes above any likely ifindex of a cooked frame. */
#define INTERFACE_SHIFT 16
#define BAR "##############################"
#define ERASE_LINE "\r\033[K"

struct frame_stream {
	struct readahead *ahead;	/* While this is set, its thread owns the other fields. */
	char buffer[BUFFER_LEN];
	const char *name;
	gzFile file;
	FILE *input;
	pcap_t *pcap;		/* This is NULL for a pcapng file. */
	struct pcapng pcapng;
	int link_type;		/* In pcapng, this is the type of the first interface. */
	struct record record;
	bool has_known_link_type;
	u64 frames;
	char *error;
	off_t size;		/* A pipe has the size 0. */
	u64 progress_shown_at;
};

static ssize_t read_bytes(void *file, char *buffer, size_t size)
{
	return gzread(file, buffer, min(size, BUFFER_LEN));
}

/* This returns what is wrong with the start of the file, or NULL. */
static const char *read_file_header(struct frame_stream *stream)
{
	char error[PCAP_ERRBUF_SIZE];

	if (ungetc(getc(stream->input), stream->input) == PCAPNG_FIRST_BYTE) {
		stream->link_type = pcapng_open(&stream->pcapng, stream->input);
		return stream->pcapng.error;
	}
	stream->pcap = pcap_fopen_offline_with_tstamp_precision(stream->input,
								PCAP_TSTAMP_PRECISION_NANO, error);
	if (!stream->pcap)
		return temp_format("%s", error);
	stream->link_type = pcap_datalink(stream->pcap);
	return NULL;
}

static void require_known_link_type(const struct frame_stream *stream)
{
	if (!stream->has_known_link_type)
		die(STATUS_USAGE, "%s holds no RDMA traffic: its link type is %s", stream->name,
		    pcap_datalink_val_to_description_or_dlt(stream->link_type));
}

/* This exits if the file is not a capture. With @may_be_empty, an empty file gives NULL. */
struct frame_stream *frame_stream_open(const struct capture_file *file, bool may_be_empty)
{
	struct frame_stream *stream = checked(calloc(1, sizeof(*stream)));
	const char *error;

	stream->name = input_name(file->path);
	stream->file = input_open(file->path, &stream->size);
	stream->input = checked(fopencookie(stream->file, "r",
					    (cookie_io_functions_t){ read_bytes }));
	setvbuf(stream->input, stream->buffer, _IOFBF, sizeof(stream->buffer));
	__fsetlocking(stream->input, FSETLOCKING_BYCALLER);

	error = read_file_header(stream);
	if (error && may_be_empty && !gztell(stream->file)) {
		frame_stream_close(stream);
		return NULL;
	}
	if (error)
		die(STATUS_USAGE, "%s is not a capture in pcap or pcapng format: %s", stream->name,
		    gztell(stream->file) ? error : "it is empty");
	stream->has_known_link_type = frame_decoder_find(stream->link_type);
	/* A pcapng file may yet describe another interface. */
	if (stream->pcap)
		require_known_link_type(stream);
	return stream;
}

int frame_stream_link_type(const struct frame_stream *stream)
{
	return stream->link_type;
}

static void show_progress(struct frame_stream *stream)
{
	int width = (int)strlen(BAR);
	u64 now = monotonic_ns();

	if (now - stream->progress_shown_at < PROGRESS_NS || !isatty(STDERR_FILENO))
		return;
	stream->progress_shown_at = now;
	fputs(ERASE_LINE, stderr);
	if (stream->size) {
		/* The offset can exceed the size, because the file may still be growing. */
		int percent = (int)min(100 * gzoffset(stream->file) / stream->size, 100);

		fprintf(stderr, "[%-*.*s] %3d%%  ", width, width * percent / 100, BAR, percent);
	}
	fprintf(stderr, "%llu frames", stream->frames);
	fflush(stderr);
}

/* At the end of the file this returns false, and sets @error if the file is damaged. */
static bool read_pcap_record(struct frame_stream *stream, const char **error)
{
	struct pcap_pkthdr *header;
	const u8 *data;
	int result = pcap_next_ex(stream->pcap, &header, &data);

	if (result == 1)
		stream->record = (struct record){
			.time = (u64)header->ts.tv_sec * NSEC_PER_SEC + header->ts.tv_usec,
			.link_type = stream->link_type,
			.bytes = { data, header->caplen, header->len },
		};
	else if (result == PCAP_ERROR)
		*error = pcap_geterr(stream->pcap);
	return result == 1;
}

static bool read_record(struct frame_stream *stream)
{
	const char *error = NULL;
	int zlib_error;

	if (stream->pcap ? read_pcap_record(stream, &error) :
			   pcapng_next(&stream->pcapng, &stream->record)) {
		if (!stream->has_known_link_type)
			stream->has_known_link_type = frame_decoder_find(stream->record.link_type);
		if (!(++stream->frames % PROGRESS_FRAMES))
			show_progress(stream);
		return true;
	}
	require_known_link_type(stream);
	error = error ?: stream->pcapng.error;
	gzerror(stream->file, &zlib_error);
	if (input_interrupted())
		stream->error = format_string("was interrupted");
	else if (error && !feof(stream->input))
		stream->error = format_string("is unreadable (%s)", error);
	else if (error || zlib_error)
		stream->error = format_string("is cut off");
	return false;
}

static bool read_frame(struct frame_stream *stream, struct frame *frame)
{
	const struct record *record = &stream->record;
	frame_decoder *decode;

	if (!read_record(stream))
		return false;
	*frame = (struct frame){
		.number = stream->frames, .time = record->time,
		.interface = record->interface << INTERFACE_SHIFT,
	};
	decode = frame_decoder_find(record->link_type);
	if (decode)
		decode(frame, record->bytes);
	return true;
}

/*
 * The frame gets the number and the time that it has in this file. A pipe gets no thread, because
 * Ctrl-C must interrupt its read(). Nor does a file that may yet be refused for its link type.
 */
bool frame_stream_next(struct frame_stream *stream, struct frame *frame)
{
	if (!stream->ahead && stream->frames % READAHEAD_AFTER_FRAMES == 0 && stream->frames &&
	    stream->size && stream->has_known_link_type)
		stream->ahead = readahead_start(read_frame, stream);
	return stream->ahead ? readahead_next(stream->ahead, frame) : read_frame(stream, frame);
}

/*
 * This passes a frame without decoding it, and must not follow frame_stream_next(). The optional
 * @checksum covers the frame's bytes and time.
 */
bool frame_stream_skip(struct frame_stream *stream, u64 *checksum)
{
	const struct record *record = &stream->record;

	if (!read_record(stream))
		return false;
	/* A conversion to another file format may have dropped the nanoseconds. */
	if (checksum)
		*checksum = record->time / NSEC_PER_USEC << 32 |
			    crc32_le(0, record->bytes.data, record->bytes.captured);
	return true;
}

/* This returns why the file ended early, with the lifetime of temp_text(), or NULL. */
const char *frame_stream_close(struct frame_stream *stream)
{
	const char *error;

	if (stream->ahead)
		readahead_finish(stream->ahead);
	error = temp_text(stream->error);
	if (stream->progress_shown_at) {
		fputs(ERASE_LINE, stderr);
		fflush(stderr);
	}
	/* libpcap closes the input that it was given. */
	if (stream->pcap)
		pcap_close(stream->pcap);
	else
		fclose(stream->input);
	pcapng_free(&stream->pcapng);
	gzclose(stream->file);
	free(stream);
	return error;
}
