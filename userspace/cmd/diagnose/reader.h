/* SPDX-License-Identifier: GPL-2.0 */
/* The frames of a capture file. */
#ifndef RF_CMD_DIAGNOSE_READER_H
#define RF_CMD_DIAGNOSE_READER_H

#include "core/packet/cm.h"
#include "report.h"

#define PRIORITIES 8
/* A NIC's queues stamp out of order by less than this. */
#define CLOCK_STEP_NS (10 * NSEC_PER_MSEC)

enum frame_kind {
	FRAME_OTHER,
	FRAME_RDMA,
	FRAME_PAUSE,
	FRAME_SNAPPED,		/* RDMA, cut before the end of its BTH */
	FRAME_UNREADABLE,	/* RDMA, malformed or of a transport that we do not know */
	FRAME_KINDS
};

struct pause {
	u8 mac[6];
	u8 priorities;		/* none, if it is the whole link that stops */
	u16 quanta;		/* 0 lets it go on */
};

struct frame {
	u64 number;
	u64 time;
	enum frame_kind kind;
	union {
		struct rf_packet pkt;
		struct pause pause;
	};
	/* In a cooked capture, the interface; the lowest bit says that the packet leaves by it. */
	u32 vantage;
	u32 pause_part;		/* the last part so far that follows a pause, or 0 */
	u16 ip_id;
	bool cooked;
	bool infiniband;
	bool headers_cut;	/* it lacks an AETH's syndrome or a READ's length */
	bool icrc_checked;
	bool icrc_bad;
	const u8 *cm;		/* RF_CM_LEN bytes, until the next frame is read; or NULL */
};

/* What is left of a frame, as its headers are taken off. */
struct bytes {
	const u8 *data;
	u32 captured;
	u32 len;
};

typedef void frame_decoder(struct frame *frame, struct bytes bytes);

struct reader;

/* reader.c. A file that is no capture is fatal, but an empty one gives NULL if @may_be_empty. */
struct reader *reader_open(const struct part *part, bool may_be_empty);
int reader_link_type(const struct reader *reader);
/* The frame has the file's own number and time. */
bool reader_next(struct reader *reader, struct frame *frame);
/* Goes past a frame without decoding it. @checksum, which may be NULL, covers its time too. */
bool reader_skip(struct reader *reader, u64 *checksum);
/* Return: why the reading stopped early, for the caller to free; or NULL. */
char *reader_close(struct reader *reader);

/* link.c. Return: NULL for a link type that carries no RDMA. */
frame_decoder *decoder_for(int link_type);

/* Its lowest 16 bits are the IPv4 ID. */
static inline u64 fingerprint(const struct frame *frame)
{
	const struct rf_packet *pkt = &frame->pkt;

	return (u64)pkt->psn << 32 | (u32)pkt->opcode << 24 | pkt->syndrome << 16 | frame->ip_id;
}

/* Whether a mirror port, or the host's stack, could have put off a copy this long. */
static inline bool is_echo_time(const struct frame *frame, u64 original)
{
	return frame->time - original < (frame->cooked ? 2000 : 200) * NSEC_PER_USEC;
}

static inline struct moment moment_of(const struct frame *frame)
{
	return (struct moment){ frame->number, frame->time, frame->pkt.psn };
}

#endif
