// SPDX-License-Identifier: GPL-2.0
/* A frame stream reads one pcap or pcapng file, which may be gzipped or a pipe. */
#include <fcntl.h>
#include <pcap/pcap.h>
#include <signal.h>
#include <stdio_ext.h>
#include <sys/stat.h>
#include <unistd.h>

#include "frame.h"

#define BUFFER_LEN (128 * 1024)
#define PROGRESS_FRAMES 16384
#define PROGRESS_NS (100 * NSEC_PER_MSEC)
#define BAR "##############################"
#define ERASE_LINE "\r\033[K"

struct frame_stream {
	gzFile file;
	pcap_t *pcap;
	frame_decoder *decode;
	struct pcap_pkthdr *header;
	const u8 *data;
	u64 frames;
	char *error;
	off_t size;		/* A pipe has the size 0. */
	u64 progress_shown_at;
	char buffer[BUFFER_LEN];
};

static volatile sig_atomic_t interrupted;
static int pipe_fd;

/*
 * Ctrl-C on 'tcpdump -w - | rdmafault diagnose -' must still give a report. The interrupted
 * read() restarts on /dev/null and returns end of file, so no buffered frame is lost.
 */
static void on_interrupt(int signal)
{
	interrupted = true;
	dup2(open("/dev/null", O_RDONLY), pipe_fd);
}

/* zlib passes an uncompressed file through unchanged. */
static ssize_t read_bytes(void *file, char *buffer, size_t size)
{
	return gzread(file, buffer, min(size, BUFFER_LEN));
}

static int open_input(const char *path, const char *name, off_t *size)
{
	const struct sigaction action = {
		.sa_handler = on_interrupt, .sa_flags = SA_RESTART | SA_RESETHAND
	};
	int fd = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : STDIN_FILENO;
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		die(errno == ENOENT ? STATUS_USAGE : STATUS_REFUSED, "cannot read %s: %s", name,
		    strerror(errno));
	if (S_ISDIR(status.st_mode) || isatty(fd))
		die(STATUS_USAGE, "%s is not a capture: it is a %s", name,
		    isatty(fd) ? "terminal" : "directory");
	if (S_ISREG(status.st_mode)) {
		*size = status.st_size;
	} else {
		pipe_fd = fd;
		sigaction(SIGINT, &action, NULL);
	}
	return fd;
}

/* This exits if the file is not a capture. With @may_be_empty, an empty file gives NULL. */
struct frame_stream *frame_stream_open(const struct capture_file *file, bool may_be_empty)
{
	struct frame_stream *stream = checked(calloc(1, sizeof(*stream)));
	const char *name = capture_file_name(file);
	char error[PCAP_ERRBUF_SIZE];
	FILE *input;

	stream->file = checked(gzdopen(open_input(file->path, name, &stream->size), "r"));
	input = checked(fopencookie(stream->file, "r", (cookie_io_functions_t){ read_bytes }));
	setvbuf(input, stream->buffer, _IOFBF, sizeof(stream->buffer));
	__fsetlocking(input, FSETLOCKING_BYCALLER);

	stream->pcap = pcap_fopen_offline_with_tstamp_precision(input, PCAP_TSTAMP_PRECISION_NANO,
								error);
	if (!stream->pcap && may_be_empty && !gztell(stream->file)) {
		fclose(input);
		gzclose(stream->file);
		free(stream);
		return NULL;
	}
	if (!stream->pcap)
		die(STATUS_USAGE, "%s is not a capture in pcap or pcapng format: %s", name,
		    gztell(stream->file) ? error : "it is empty");
	stream->decode = frame_decoder_find(pcap_datalink(stream->pcap));
	if (!stream->decode)
		die(STATUS_USAGE, "%s holds no RDMA traffic: its link type is %s", name,
		    pcap_datalink_val_to_description_or_dlt(pcap_datalink(stream->pcap)));
	return stream;
}

int frame_stream_link_type(const struct frame_stream *stream)
{
	return pcap_datalink(stream->pcap);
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

static bool read_record(struct frame_stream *stream)
{
	int result = pcap_next_ex(stream->pcap, &stream->header, &stream->data), zlib_error;

	if (result == 1) {
		if (!(++stream->frames % PROGRESS_FRAMES))
			show_progress(stream);
		return true;
	}
	gzerror(stream->file, &zlib_error);
	if (interrupted)
		stream->error = format_string("was interrupted");
	else if (result == PCAP_ERROR && !feof(pcap_file(stream->pcap)))
		stream->error = format_string("is unreadable (%s)",
					      temp_text(escaped(pcap_geterr(stream->pcap))));
	else if (result == PCAP_ERROR || zlib_error)
		stream->error = format_string("is cut off");
	return false;
}

static u64 record_time(const struct frame_stream *stream)
{
	return (u64)stream->header->ts.tv_sec * NSEC_PER_SEC + stream->header->ts.tv_usec;
}

/* The frame gets the number and the time that it has in this file. */
bool frame_stream_next(struct frame_stream *stream, struct frame *frame)
{
	if (!read_record(stream))
		return false;
	*frame = (struct frame){ .number = stream->frames, .time = record_time(stream) };
	stream->decode(frame,
		       (struct bytes){ stream->data, stream->header->caplen, stream->header->len });
	return true;
}

/* This passes a frame without decoding it. The optional @checksum covers its bytes and time. */
bool frame_stream_skip(struct frame_stream *stream, u64 *checksum)
{
	if (!read_record(stream))
		return false;
	/* A conversion to another file format may have dropped the nanoseconds. */
	if (checksum)
		*checksum = record_time(stream) / NSEC_PER_USEC << 32 |
			    crc32_le(0, stream->data, stream->header->caplen);
	return true;
}

/* This returns why the file ended early, with the lifetime of temp_text(), or NULL. */
const char *frame_stream_close(struct frame_stream *stream)
{
	const char *error = temp_text(stream->error);

	if (stream->progress_shown_at) {
		fputs(ERASE_LINE, stderr);
		fflush(stderr);
	}
	pcap_close(stream->pcap);
	gzclose(stream->file);
	free(stream);
	return error;
}
