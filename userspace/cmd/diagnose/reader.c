// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <pcap/pcap.h>
#include <signal.h>
#include <stdio_ext.h>
#include <sys/stat.h>
#include <unistd.h>

#include "reader.h"

#define BUFFER_LEN (128 * 1024)
#define PROGRESS_FRAMES 16384
#define PROGRESS_NS (100 * NSEC_PER_MSEC)
#define BAR "##############################"
#define ERASE_LINE "\r\033[K"

struct reader {
	gzFile file;
	pcap_t *pcap;
	frame_decoder *decode;
	u64 frames;
	char *trouble;
	off_t size;		/* 0 for a pipe */
	bool on_terminal;
	u64 shown_at;
	char buffer[BUFFER_LEN];
};

static volatile sig_atomic_t interrupted;
static int pipe_fd;

/* The read starts again and meets the end, so that nothing in the buffers is lost. */
static void on_interrupt(int signal)
{
	interrupted = true;
	dup2(open("/dev/null", O_RDONLY), pipe_fd);
}

/* Ctrl-C on 'tcpdump -w - | rdmafault diagnose -' must still give the report. */
static void end_at_interrupt(int fd)
{
	const struct sigaction action = {
		.sa_handler = on_interrupt, .sa_flags = SA_RESTART | SA_RESETHAND
	};

	pipe_fd = fd;
	sigaction(SIGINT, &action, NULL);
}

/* zlib passes a file that is not compressed through. */
static ssize_t read_bytes(void *file, char *buffer, size_t size)
{
	return gzread(file, buffer, min(size, BUFFER_LEN));
}

static int open_input(const char *path, const char *name, off_t *size)
{
	int fd = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : STDIN_FILENO;
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		die(errno == ENOENT ? STATUS_USAGE : STATUS_REFUSED, "cannot read %s: %s", name,
		    strerror(errno));
	if (S_ISDIR(status.st_mode) || isatty(fd))
		die(STATUS_USAGE, "%s is not a capture: it is a %s", name,
		    isatty(fd) ? "terminal" : "directory");
	*size = S_ISREG(status.st_mode) ? status.st_size : 0;
	if (!S_ISREG(status.st_mode))
		end_at_interrupt(fd);
	return fd;
}

struct reader *reader_open(const struct part *part, bool may_be_empty)
{
	struct reader *reader = checked(calloc(1, sizeof(*reader)));
	const char *name = part_name(part);
	char error[PCAP_ERRBUF_SIZE];
	FILE *stream;
	int type;

	reader->file = checked(gzdopen(open_input(part->path, name, &reader->size), "r"));
	stream = checked(fopencookie(reader->file, "r", (cookie_io_functions_t){ read_bytes }));
	setvbuf(stream, reader->buffer, _IOFBF, sizeof(reader->buffer));
	__fsetlocking(stream, FSETLOCKING_BYCALLER);

	reader->pcap = pcap_fopen_offline_with_tstamp_precision(stream, PCAP_TSTAMP_PRECISION_NANO,
								error);
	if (!reader->pcap && may_be_empty && !gztell(reader->file)) {
		fclose(stream);
		gzclose(reader->file);
		free(reader);
		return NULL;
	}
	if (!reader->pcap)
		die(STATUS_USAGE, "%s is not a capture in pcap or pcapng format: %s", name,
		    gztell(reader->file) ? error : "it is empty");
	type = pcap_datalink(reader->pcap);
	reader->decode = decoder_for(type);
	if (!reader->decode)
		die(STATUS_USAGE, "%s holds no RDMA traffic: its link type is %s", name,
		    pcap_datalink_val_to_description_or_dlt(type));
	reader->on_terminal = isatty(STDERR_FILENO);
	return reader;
}

int reader_link_type(const struct reader *reader)
{
	return pcap_datalink(reader->pcap);
}

static void show_progress(struct reader *reader)
{
	int width = (int)strlen(BAR);
	u64 now = monotonic_ns();

	if (now - reader->shown_at < PROGRESS_NS)
		return;
	reader->shown_at = now;
	fputs(ERASE_LINE, stderr);
	if (reader->size) {
		/* The file may still be growing. */
		int percent = (int)min(100 * gzoffset(reader->file) / reader->size, 100);

		fprintf(stderr, "[%-*.*s] %3d%%  ", width, width * percent / 100, BAR, percent);
	}
	fprintf(stderr, "%llu frames", reader->frames);
	fflush(stderr);
}

static void explain_end(struct reader *reader, int result)
{
	int zlib_error;

	gzerror(reader->file, &zlib_error);
	if (interrupted)
		reader->trouble = format_string("was interrupted");
	else if (result == PCAP_ERROR && !feof(pcap_file(reader->pcap)))
		reader->trouble = format_string("cannot be read further (%s)",
						brief(escaped(pcap_geterr(reader->pcap))));
	else if (result == PCAP_ERROR || zlib_error)
		reader->trouble = format_string("is cut off");
}

static bool read_record(struct reader *reader, struct pcap_pkthdr **header, const u8 **data)
{
	int result = pcap_next_ex(reader->pcap, header, data);

	if (result != 1) {
		explain_end(reader, result);
		return false;
	}
	if (!(++reader->frames % PROGRESS_FRAMES) && reader->on_terminal)
		show_progress(reader);
	return true;
}

static u64 time_of(const struct pcap_pkthdr *header)
{
	return (u64)header->ts.tv_sec * NSEC_PER_SEC + header->ts.tv_usec;
}

bool reader_next(struct reader *reader, struct frame *frame)
{
	struct pcap_pkthdr *header;
	const u8 *data;

	if (!read_record(reader, &header, &data))
		return false;
	*frame = (struct frame){ .number = reader->frames, .time = time_of(header) };
	reader->decode(frame, (struct bytes){ data, header->caplen, header->len });
	return true;
}

bool reader_skip(struct reader *reader, u64 *checksum)
{
	struct pcap_pkthdr *header;
	const u8 *data;

	if (!read_record(reader, &header, &data))
		return false;
	/* To the microsecond, because a change of format may have dropped the rest. */
	if (checksum)
		*checksum = time_of(header) / NSEC_PER_USEC << 32 |
			    crc32_le(0, data, header->caplen);
	return true;
}

char *reader_close(struct reader *reader)
{
	char *trouble = reader->trouble;

	if (reader->shown_at) {
		fputs(ERASE_LINE, stderr);
		fflush(stderr);
	}
	pcap_close(reader->pcap);
	gzclose(reader->file);
	free(reader);
	return trouble;
}
