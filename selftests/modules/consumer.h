/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CONSUMER_H
#define CONSUMER_H

#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#define DEPTH 16
#define SLOTS 32
#define SLOT_SIZE 128
#define MESSAGE_SIZE 32
#define QKEY 0x11111111

struct text {
	char bytes[2048];
	size_t len;
};

#define text_add(text, ...) \
	((text)->len += scnprintf((text)->bytes + (text)->len, \
				  sizeof((text)->bytes) - (text)->len, __VA_ARGS__))

enum { CLIENT, SERVER };

/* A session with callbacks has one of these for each wr_id, which must be below CALLBACKS. */
#define CALLBACKS 128
struct callback {
	struct ib_cqe cqe;
	u32 wr_id;
};

/* Its memory is SLOTS for requests, then SLOTS for receives. */
struct end {
	struct session *session;
	struct rdma_cm_id *id;
	struct completion stepped;
	int step_status;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_cq *recv_cq;	/* only with split CQs */
	struct ib_srq *srq;
	struct ib_qp *qp;
	struct ib_mr *mr;
	struct ib_event_handler link_events;
	u8 *memory;
	struct scatterlist sg;
	u32 sends;
	u32 receives;
	atomic_t notifications;
	u64 elapsed;		/* in its last post or poll */
};

struct session {
	struct end ends[2];	/* share a CQ if they are on one device */
	struct rdma_cm_id *listener;
	struct ib_ah *ah;
	enum ib_qp_type type;
	bool with_srq;		/* the server */
	bool signals_all;
	bool split_cqs;
	bool polls_on_event;	/* The event handler polls the CQ of its end. */
	bool has_callbacks;	/* ib_core polls its CQs, as it does for most ULPs. */
	struct callback callbacks[CALLBACKS];
	spinlock_t lock;	/* guards @events */
	struct text events;
	struct text reply;
};

int session_open(struct session *session, const char *client_ip, const char *server_ip);
void session_close(struct session *session);
void session_poll(struct end *end, struct text *reply);

#endif
