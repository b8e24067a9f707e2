/* SPDX-License-Identifier: GPL-2.0 */
/* A batch of ibv_wr_*() calls, which builders.c records and batch.c posts. */
#ifndef RF_BATCH_H
#define RF_BATCH_H

#include <infiniband/verbs.h>

#include "core/base.h"

struct qp;

enum setter { NO_SETTER, SET_SGE, SET_SGE_LIST, SET_INLINE_DATA, SET_INLINE_DATA_LIST };

/* Later batches reuse this, so a field that its request has not set is stale. */
struct recorded_wr {
	struct ibv_send_wr wr;		/* chain_of() finishes its flags, SGEs and link. */
	unsigned int wr_flags;		/* chain_of() keeps the application's flags here. */
	u8 setter;
	bool has_ud_addr;
	u8 post;			/* It is a value of enum rdmafault_post. */
	struct ibv_sge sge;		/* It is that of SET_SGE, or of the inline data. */
	void *buffer;			/* It holds a list of SGEs, or inline data. */
	size_t buffer_size;
};

enum batch_state {
	BATCH_DIRECT,			/* The provider's builders are in. */
	BATCH_READY,			/* Ours are in, and no batch is open. */
	BATCH_OPEN,
};

/* A batch lasts from ibv_wr_start() to ibv_wr_complete(). */
struct batch {
	atomic_int state;		/* BATCH_OPEN guards the rest, like the provider's lock. */
	atomic_bool recording;		/* Our builders are in. posting[TX] guards its end. */
	int error;
	/* While our builders are in, these are an array, its first free entry, and its end. */
	struct recorded_wr *first;
	struct recorded_wr *next;
	struct recorded_wr *end;
	struct ibv_qp_ex real;		/* It keeps the provider's builders. */
};

#pragma GCC visibility push(hidden)

/* builders.c */
extern const struct ibv_qp_ex our_builders;

bool batch_grow(struct batch *batch);
void batch_free(struct batch *batch);

/* batch.c */
bool batch_supports(u64 send_ops);
void wr_start(struct ibv_qp_ex *ibv);
int wr_complete(struct ibv_qp_ex *ibv);
void wr_abort(struct ibv_qp_ex *ibv);
void batch_keep_builders(struct qp *qp);

#pragma GCC visibility pop

#endif
