/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A test provider that sits on rxe and is as strict as one of rdma-core's providers. It is
 * preloaded after librdmafault.so. It shows how the library copes with what that provider's source
 * says, and nothing about the hardware itself.
 */
#ifndef STANDIN_H
#define STANDIN_H

#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/queue.h>

#define EXPORT __attribute__((visibility("default")))
#define REAL_OF(name, version) ((typeof(name) *)dlvsym(RTLD_NEXT, #name, "IBVERBS_" version))
#define REAL(name) REAL_OF(name, "1.1")

#define SGES_MAX 8
#define INLINE_MAX 512

enum direction { SEND, RECV, DIRECTIONS };

/* This says when a request that is posted to a failed QP completes. */
enum late_flush {
	FLUSHES_ALWAYS,
	FLUSHES_AT_EACH_MODIFY,	/* A post makes that modify if ibv_qp.state says ERR. */
	FLUSHES_IF_RING_EMPTY,	/* This too needs ibv_qp.state to say ERR. */
};

enum query { QUERY_ALL, QUERY_WITHOUT_TIMEOUT, QUERY_WITHOUT_TIMERS, QUERY_NARROW, QUERY_NONE };

/* standin_drivers.c names the source of each value. */
struct driver {
	const char *name;
	enum late_flush late_flush;
	enum query query;
	int refusal;		/* The result of a post while ibv_qp.state says ERR. */
	uint32_t flush_vendor_err;
	bool has_batches;
	bool modify_sets_state;
	bool modify_locks_sq;
	bool modify_trusts_cur_state;
	bool poll_fails_qp;
	bool flushes_finished;
	bool flush_has_opcode;
	bool abort_is_incomplete;
	bool empty_batch_crashes;
	bool full_queue_locks_cq;
};

struct entry {
	uint64_t wr_id;
	enum ibv_wc_opcode opcode;
	bool signalled;
	bool parked;		/* It was posted late, and rxe never got it. */
};

/*
 * This is the provider's view of a work queue. As on hardware, a request keeps its entry until its
 * own completion, or a later one, has been polled. The counters never wrap in a test.
 */
struct ring {
	struct entry *entries;
	uint32_t size;
	uint32_t head;
	uint32_t tail;
	uint32_t flush_to;	/* The provider itself flushes the entries before this one. */
};

struct request {
	struct ibv_send_wr wr;
	struct ibv_sge sges[SGES_MAX];
	char data[INLINE_MAX];
};

struct qp {
	LIST_ENTRY(qp) node;
	struct ibv_qp *ibv;
	struct ibv_qp_cap cap;
	struct ring rings[DIRECTIONS];
	bool signals_all;
	bool failed;		/* The provider has seen the QP fail. */
	bool broken;		/* An abort has left its PSNs wrong. */
	pthread_mutex_t sq_lock;	/* It is the provider's spinlock, and guards the rest. */
	struct request *batch;
	uint32_t batch_len;
	int batch_error;
};

typedef int modify_function(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);
typedef int query_function(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
			   struct ibv_qp_init_attr *init);

/* standin_drivers.c */
extern const struct driver *driver;

/* standin_quirks.c */
enum quirk {
	QUIRK_NONE, QUIRK_NO_RC, QUIRK_NO_SRQ, QUIRK_FIXED_TIMEOUT, QUIRK_TIMEOUT_FLOOR,
	QUIRK_INFINIBAND,
	QUIRK_SWALLOWS_ERRORS, QUIRK_LOSES_FLUSHES, QUIRK_LOSES_EVENTS, QUIRK_SIGNALS_ALL,
	QUIRK_SWAPS_COMPLETIONS, QUIRK_CORRUPTS_DATA, QUIRK_LOSES_DATA, QUIRK_HANGS_AT_ERROR,
	QUIRK_CRASHES_AT_ERROR, QUIRKS
};

extern enum quirk quirk;
int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, size_t size);
int quirk_modify(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask);
void quirk_send(struct ibv_send_wr *wr);
bool quirk_completion(struct ibv_wc *wc);

/* standin_context.c */
extern struct verbs_context rxe;
/* This guards the lists and the rings. It is taken after the provider's spinlocks. */
extern pthread_mutex_t state_lock;
void spin_init(pthread_mutex_t *lock);
void spin_lock(pthread_mutex_t *lock);
void spin_unlock(pthread_mutex_t *lock);

/* standin_qp.c */
LIST_HEAD(qp_list, qp);
extern struct qp_list qps;
struct qp *qp_of(const struct ibv_qp *ibv);
enum ibv_qp_state device_state(struct ibv_qp *ibv);
int device_fail(struct ibv_qp *ibv);
void qp_note_failure(struct qp *qp);
int qp_fail(struct ibv_qp *ibv);
struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
modify_function modify_qp;
query_function query_qp;

/* standin_post.c. rxe gets a tag as the wr_id, which has the direction and the ring's counter. */
#define TAG_MAGIC 0x57a4d1ULL
#define TAG(direction, counter) (TAG_MAGIC << 40 | (uint64_t)(direction) << 32 | (counter))
#define IS_TAG(wr_id) ((wr_id) >> 40 == TAG_MAGIC)
#define TAG_DIRECTION(wr_id) ((wr_id) >> 32 & 1)

static inline struct entry *entry_at(const struct ring *ring, uint32_t counter)
{
	return &ring->entries[counter % ring->size];
}

int check_send(struct qp *qp, uint32_t pending);
int send_one(struct qp *qp, const struct ibv_send_wr *wr);
void end_post(struct qp *qp);
int post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

/* standin_batch.c */
void batch_install(struct ibv_qp_ex *ibv);

/* standin_cq.c */
void cq_wait_for_lock(struct ibv_cq *ibv);
int poll_cq(struct ibv_cq *ibv, int room, struct ibv_wc *wc);
struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);

/* standin_mr.c */
struct ibv_mr *register_dmabuf(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
			       int fd, int access);

#endif
