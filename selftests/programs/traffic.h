/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TRAFFIC_H
#define TRAFFIC_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
		IBV_ACCESS_REMOTE_ATOMIC)
#define GRH_LEN 40
#define QKEY 0x11111111
#define OPS_MAX 16

struct settings {
	const char *client;
	const char *server;
	enum ibv_qp_type type;
	enum ibv_wr_opcode ops[OPS_MAX];
	long op_count;
	long qps, idle_qps, size, depth, psn, gid, traffic_class, mtu;
	long timeout, retry_cnt, rnr_retry, min_rnr_timer, recv_delay_ms, idle_us;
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

/* Word @index of a message's data. */
static inline uint64_t word_of(long connection, long message, long index)
{
	return index ? ((uint64_t)message << 32 ^ connection << 24 ^ index) *
		       0x9e3779b97f4a7c15ULL : (uint64_t)message;
}

void *need(void *object, const char *what);
void parse_settings(int argc, char **argv);
void open_hosts(void);
struct ibv_qp *create_qp(const struct host *host, long depth);
void connect_end(struct ibv_qp *qp, const union ibv_gid *peer, uint32_t peer_qpn);
void connect_pair(struct connection *connection);

#endif
