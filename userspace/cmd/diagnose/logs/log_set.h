/* SPDX-License-Identifier: GPL-2.0 */
/*
 * reader.c cuts a file into lines. scan.c finds the messages of formats.c in a line, and prefix.c
 * reads who wrote them and when. records.c joins the lines of a message into a record, and counts
 * equal records in one tally. So memory grows with the hosts and peers, and not with the lines.
 * analysis.h describes the rest.
 */
#ifndef RF_CMD_DIAGNOSE_LOG_SET_H
#define RF_CMD_DIAGNOSE_LOG_SET_H

#include "cmd/diagnose/findings/event.h"
#include "hash.h"
#include "logs.h"

#define NAME_LEN 64
#define NAMES_MAX 262144
#define TALLIES_MAX 131072

/* A name is a host, an address or a device. There is one of each, so pointers can be compared. */
struct name {
	char key[NAME_LEN];
	char *text;		/* This is printable ASCII. */
	struct name *canonical;	/* An address has several spellings. NULL means no address. */
	bool is_address;
	bool anonymous;		/* It stands for the unknown host of a file, a rank or a NIC. */
	bool of_one_nic;
	bool implied;		/* It wrote the only log, so a sentence can leave it out. */
	struct name *initiator;	/* This is the first host NQN in the lines of this writer. */

	/* The logs say that an address, or an anonymous writer, belongs to this host and device. */
	struct name *owner, *device;
	bool shared;		/* Several hosts claim it, so it has no owner. */
	bool guessed;		/* The owner follows from the pattern of the errors. */
	bool doubtful;		/* That pattern is only the number of errors from and to it. */

	struct node *node;	/* This is NULL until the analysis needs it. */
	u32 mark;		/* This is for counting distinct names. */
};

/* Only times of the same kind can be compared, and those of CLOCK_UPTIME only on one host. */
enum log_clock { CLOCK_NONE, CLOCK_UPTIME, CLOCK_YEARLESS, CLOCK_DATED };

struct stamp {
	enum log_clock clock;
	s64 ns;
};

/* Programs of different families do not talk to each other. A driver serves them all. */
enum family { FAMILY_DRIVER, FAMILY_JOB, FAMILY_STORAGE };

struct program {
	const char *name;
	enum family family;
	bool in_kernel;
};

/* The comments say what a record's code is. */
enum record_kind {
	RECORD_NONE,
	RECORD_COMPLETION,	/* the status */
	RECORD_EVENT,		/* an enum async_event */
	RECORD_LINK_DOWN,
	RECORD_VERB,		/* an enum verb */
	RECORD_CONNECT,		/* an enum cm_event */
	RECORD_OUTAGE,		/* A ULP lost its connection, and got it back after failed tries. */
	RECORD_CLOSED,		/* A connection ended, and the line does not say why. */
};

/* These have the values of enum rdma_cm_event_type. */
enum cm_event {
	CM_ADDR_ERROR = 1, CM_ROUTE_ERROR = 3, CM_CONNECT_ERROR = 6, CM_UNREACHABLE, CM_REJECTED,
};

enum verb {
	VERB_REG_MR = 1, VERB_CREATE_QP, VERB_MODIFY_QP, VERB_CREATE_CQ, VERB_CREATE_SRQ,
	VERB_CREATE_AH, VERB_ALLOC_PD, VERB_ALLOC_MR, VERB_POST_SEND, VERB_POST_RECV,
	VERB_RESOLVE_ADDR, VERB_CONNECT, VERB_ACCEPT, VERB_COUNT
};

/* A number that the log does not give is NO_CODE, and such a name is NULL. */
struct record {
	/* This has no padding, because it is hashed. */
	struct record_key {
		const struct program *program;
		struct name *host, *device, *address;
		/* The peer is a host's name, or an address that need not be its NIC's. */
		struct name *peer, *peer_device, *peer_address;
		int kind, code, vendor_err;
		int error;	/* This is an errno, or the reason in a REJ. */
		int flags;
		int nvme_status;
	} key;
	int qpn, peer_qpn;
	int completed;		/* This many requests had succeeded. */
	struct stamp stamp;
	u32 file;
	u64 line;
};

enum record_flag {
	RECORD_RECEIVE = 1,	/* The completion is of a receive. */
	RECORD_REPEAT = 2,	/* The program may also log this error in a line of its own. */
	RECORD_NETDEV = 4,	/* The device is a network interface, not an RDMA device. */
	RECORD_ROUTINE = 8,	/* Healthy hosts log it too, so it counts only if it has effects. */
};

struct tally {
	struct record first;
	u64 count;
	s64 last_ns;
	u64 duration;		/* A link or a connection was down for this long at most, or 0. */

	/* The analysis fills in the rest. The two ends are hosts, or else addresses. */
	struct name *from, *to;
	struct tally *cause;	/* This is the first error. It is the tally itself if that is it. */
	struct name *centre;	/* The black hole that it is part of is around this host. */
	size_t turn;		/* This many first errors were found before this one. */
	u64 closings;		/* This many of its effects only say that a connection ended. */
	bool has_effects;
	bool has_sure_effects;	/* Not all of them are only probable. */
	bool probable;		/* No name or address ties it to its cause. */
	struct tally *next_from, *next_to;
	struct finding *finding;
};

struct log_file {
	const char *path;
	char *label;		/* This is safe to print. */
	const char *host;	/* The file's path suggests this host, or it is NULL. */
	u64 lines, errors;
	const char *problem;	/* This says why the file ended early, or is NULL. */
};

struct log_set {
	struct log_file *files;
	size_t file_count;
	u32 file;		/* This file is being read. */
	struct hash_table names, tallies, writers, ports;
	struct writer *last_opener;
	const struct program *programs[32];
	size_t program_count;
	bool looks_like_log;
	u64 without_peers;	/* This many records came after the tallies had run out. */
	u64 without_names;
};

/* names.c */
struct name *name_get(struct log_set *set, const char *text, size_t len);
struct name *name_of_host(struct log_set *set, const char *text, size_t len);
struct name *name_of_address(struct log_set *set, const char *text, size_t len);
struct name *name_of_writer(struct log_set *set, int rank);
struct name *name_of_source(struct log_set *set, struct name *writer, struct name *address);
struct name *name_of_initiator(struct log_set *set, struct name *writer, struct name *nqn);
void name_claim(struct name *name, struct name *host, struct name *device);
struct name *name_resolve(struct name *name);
void files_guess_hosts(struct log_file *files, size_t count);

/* reader.c and scan.c */
void log_set_init(struct log_set *set, char **paths, size_t count);
void log_read_file(struct log_set *set);
void log_scan_line(struct log_set *set, const char *line, size_t len);

#endif
