/* SPDX-License-Identifier: GPL-2.0 */
/* The files of the probe share these. job.h says what the probe is for. */
#ifndef RF_PROBE_PROBE_H
#define RF_PROBE_PROBE_H

#include <infiniband/verbs.h>
#include <stdlib.h>
#include <stdnoreturn.h>

#include "job.h"

/*
 * A message fits one packet at any MTU. It is too long for mlx5 to deliver inside a CQE, where
 * no lkey would be checked.
 */
#define MESSAGE_SIZE 256
#define SLOT_SPARE REQUESTS

/* This is the only memory that a probe registers. Each request uses the same slot at both ends. */
struct scratch {
	u8 slots[SLOT_SPARE + 1][MESSAGE_SIZE];
};

struct end {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	struct scratch *scratch;
	u64 remote_addr;
	u32 remote_key;
};

extern struct probe_job *job;
extern struct end end;

/* main.c */
void enter(const char *call);
noreturn void give_up(int error);
void send_to_other(const void *data, size_t size);
void receive_from_other(void *data, size_t size);
void checkpoint(void);

/* These name the call for the controller, and give up if it fails. */
#define CREATE(function, ...) ({ enter(#function); checked(function(__VA_ARGS__)); })
#define CALL(function, ...) ({ enter(#function); check_status(function(__VA_ARGS__)); })

/* A verb may return an errno, a negative errno, or -1 with errno set. */
static inline int error_of(int status)
{
	return status == -1 ? errno : abs(status);
}

static inline void check_status(int status)
{
	if (status)
		give_up(error_of(status));
}

static inline void *checked(void *object)
{
	if (!object)
		give_up(errno);
	return object;
}

/* connect.c */
struct ibv_qp_init_attr qp_init_attr(void);
int move_to_init(struct ibv_qp *qp);
void open_end(void);
void connect_ends(void);

/* traffic.c */
int post_receive(void);
int post_spare_write(unsigned int flags);
void run_near(void);
void run_far(void);

/* verbs.c */
int try_verb(const char *name);

#endif
