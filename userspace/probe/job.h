/* SPDX-License-Identifier: GPL-2.0 */
/*
 * rdmafault-probe is the application on which "rdmafault check" tries its faults. It is one end of
 * one RC connection. It knows nothing of rules, and only records what the verbs show it.
 *
 *	rdmafault-probe JOB OTHER-END CONTROLLER
 *
 * The arguments are descriptors. JOB is a struct probe_job, which both programs map, so that a
 * probe that hangs or crashes still leaves what it has seen. OTHER-END is a stream socket to the
 * other probe. On CONTROLLER, the near end sends a byte and waits for one at two checkpoints: where
 * the rule is to be armed, and where it is to be deleted.
 */
#ifndef RF_PROBE_JOB_H
#define RF_PROBE_JOB_H

#include "core/addr.h"

#define PROBE_NAME_MAX 64

/* The near end posts the first three in one chain, and has one receive posted. */
enum request { REQ_SEND, REQ_WRITE, REQ_READ, REQ_RECV, REQUESTS };

enum payload { PAYLOAD_ABSENT, PAYLOAD_INTACT, PAYLOAD_DAMAGED };

enum traffic {
	TRAFFIC_OUT,		/* the near end's chain of requests */
	TRAFFIC_SEND,		/* only the SEND, after which no flush is awaited */
	TRAFFIC_IN,		/* a SEND of the far end, for a receive posted under the rule */
	TRAFFIC_NONE,
};

struct probe_port {
	char device[PROBE_NAME_MAX];
	u32 port;
	bool iwarp;
	u32 gid_index;
	struct rf_addr gid;	/* On iWARP, it is an IP address of the port's netdev. */
};

/* This tells the near end what to do. The far end only follows the near end's commands. */
struct probe_plan {
	enum traffic traffic;
	u8 timeout;
	u8 retry_cnt;
	u8 rnr_retry;
	bool arms_before_connect;	/* Otherwise a WRITE first shows that the QPs work. */
	bool far_is_silent;		/* The far QP is in ERR, where it answers nothing. */
	bool far_has_no_receive;
	bool awaits_flush;		/* The receive is awaited even if no send fails. */
	u32 awaited_events;		/* It has a bit for each enum ibv_event_type. */
	char verb[16];			/* It is called before and under the rule. */
	u64 wait_ns;			/* This limits each wait for completions and events. */
};

/* Return: how many requests the near end posts to its send queue, from REQ_SEND on. */
static inline int plan_sends(const struct probe_plan *plan)
{
	return plan->traffic == TRAFFIC_OUT ? REQ_RECV : plan->traffic == TRAFFIC_SEND;
}

struct probe_completion {
	u32 position;		/* It counts from 1 in the order of polling, or is 0. */
	u32 status;
	u32 vendor_err;
	u64 after_ns;		/* This is the time since the rule was armed. */
};

struct probe_result {
	char call[32];		/* This names the call that is running, or that has failed. */
	int error;		/* This is the errno of @call, if the probe gave up. */
	bool has_resources;	/* The device has given all that a connection needs. */
	bool warming_up;	/* The first WRITE has been posted, and has not succeeded. */
	struct probe_completion warm_up;
	bool finished;

	struct probe_completion completions[REQUESTS];
	u32 stray_completions;	/* These had an unknown wr_id, or came twice. */
	enum payload payloads[REQUESTS];
	u32 events;
	bool port_is_down;
	int verb_error_before;
	int verb_error;

	/* These are the names of the loaded files, which end in their versions. */
	char libibverbs[PROBE_NAME_MAX];
	char provider[PROBE_NAME_MAX];
};

struct probe_job {
	pid_t parent;
	bool is_far;
	struct probe_port port;
	struct probe_plan plan;
	struct probe_result result;
};

#endif
