/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CONSUMER_H
#define CONSUMER_H

#include <rdma/rdma_cma.h>
#include <stdbool.h>

#define DEPTH 16
#define SLOTS 32
#define SLOT_SIZE 128
#define MESSAGE_SIZE 32
#define QKEY 0x11111111

enum { CLIENT, SERVER };

/* Its memory is SLOTS for requests, then SLOTS for receives. */
struct end {
	struct ibv_context *context;
	struct rdma_cm_id *id;
	struct ibv_comp_channel *channel;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_cq *recv_cq;	/* only with split CQs */
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	struct ibv_mw *mw;
	uint32_t mw_rkey;
	uint32_t sends;
	uint32_t receives;
	uint32_t notifications;
	bool in_batch;
	uint8_t memory[2 * SLOTS * SLOT_SIZE] __attribute__((aligned(8)));
};

struct session {
	struct end ends[2];	/* share a CQ if they are on one device */
	struct rdma_event_channel *cm;
	struct rdma_cm_id *listener;
	struct ibv_ah *ah;
	enum ibv_qp_type type;
	bool with_srq;		/* the server */
	bool signals_all;
	bool split_cqs;
	bool ends_polls;	/* calls ibv_end_poll() after ibv_next_poll() has failed */
	bool extended;		/* posts with ibv_wr_*(), and polls an extended CQ */
	bool direct;		/* creates its QPs and CQs with mlx5dv_*() */
	bool by_handle;		/* finds such functions as NCCL does */
};

/* consumer_setup.c. Return: 0 or an errno. */
int session_open(struct session *session, const char *client_ip, const char *server_ip);
void session_close(struct session *session);

/* consumer_verbs.c. By the session's API. */
int post_chain(const struct session *session, struct end *end, struct ibv_send_wr *wr,
	       struct ibv_send_wr **bad);
void add_to_batch(struct end *end, const struct ibv_send_wr *wr);
int end_batch(struct end *end, bool abort);
int poll_some(const struct session *session, struct ibv_cq *cq, int room, struct ibv_wc *wc);

/* consumer_direct.c */
struct ibv_cq_ex *direct_create_cq(const struct session *session, struct ibv_context *context,
				   struct ibv_cq_init_attr_ex *attr);
int direct_create_qp(const struct session *session, struct end *end,
		     struct ibv_qp_init_attr_ex *init);
int direct_use(const struct session *session, struct end *end, const char *what);
int direct_register(const struct session *session, struct end *end, char *words);

/* consumer_load.c */
int write_number(struct session *session, uint64_t wr_id, int slot, uint64_t number);
void race(struct session *session, int count);
void spin(struct session *session, const char *verb);

/* consumer_abrupt.c */
int post_while_cancelled(struct session *session);
int exit_within_post(struct session *session, int status);

#endif
