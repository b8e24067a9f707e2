/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TRAFFIC_H
#define TRAFFIC_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#define GRH_LEN 40
#define QKEY 0x11111111
#define OPS_MAX 16

struct settings {
	const char *client;
	const char *server;
	enum ibv_qp_type type;
	enum ibv_wr_opcode ops[OPS_MAX];
	long op_count;
	long qps, idle_qps, size, depth, psn, gid, traffic_class;
	long timeout, retry_cnt, rnr_retry, min_rnr_timer, recv_delay_ms;
};

struct host {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	union ibv_gid gid;
};

/* Its memory is 2 * depth slots, then the atomics' counter. */
struct end {
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	char *memory;
};

struct connection {
	struct end client;
	struct end server;
	struct ibv_ah *ah;
	long posted, completed;		/* requests */
	long needing, offered, received;	/* receives */
	long atomics;
	long last_received;		/* the number of that message */
	unsigned long arrivals;		/* a bit for each message received, modulo 64 */
	enum ibv_wc_status status;	/* the first that was not success */
};

extern struct settings settings;
extern struct host client, server;

static inline size_t slot_size(void)
{
	return (settings.size + GRH_LEN + 7) & ~7UL;
}

void parse_settings(int argc, char **argv);
void open_hosts(void);
void connect_pair(struct connection *connection);

#endif
