/* SPDX-License-Identifier: GPL-2.0 */
/*
 * librdmafault.so: the verbs plane inside a program.
 *
 * The locks, outermost first:
 *
 *	qp->posting[TX], qp->posting[RX], srq->posting
 *		held around the provider's posts, which keeps their order
 *	control_lock
 *		the rules, the lists of objects, and changes to the maps
 *	qp->lock
 *		a QP's state. Polls take it under the provider's own lock, so
 *		nothing calls the provider while it holds this
 *	those of events.c, alarm.c and holding.c
 */
#ifndef RF_LIBRARY_H
#define RF_LIBRARY_H

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "shm/shm.h"
#include "map.h"

#pragma GCC visibility push(hidden)

#define TX RDMAFAULT_DIR_TX
#define RX RDMAFAULT_DIR_RX
#define EXPORT __attribute__((visibility("default")))
/* Keeps what a watched object needs out of the path of those that are not. */
#define SLOW_PATH __attribute__((noinline))
#define container_of(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

/* The function that ours of the same name stands in front of. */
#define NEXT(name, lookup) ({ \
	static void *_Atomic __next; \
	(typeof(name) *)(__next ?: (__next = (lookup))); \
})
#define REAL_OF(name, version) NEXT(name, dlvsym(RTLD_NEXT, #name, "IBVERBS_" version))
#define REAL(name) REAL_OF(name, "1.1")

/* Something for the library's thread to do at a time. */
struct alarm {
	TAILQ_ENTRY(alarm) node;
	u64 due;
	bool set;
	void (*ring)(struct alarm *alarm);
};

/* A rule of the board, as this process has it. */
struct armed {
	TAILQ_ENTRY(armed) node;
	u32 serial;
	bool leased;
	bool deleted;
	struct shm_rule *posted;
	struct rf_rule rule;
	struct rf_trigger_state call_state;	/* for the verbs that have no QP */
	char wired[sizeof(((struct shm_rule *)0)->wired)];
};

struct binding {
	struct binding *next;
	struct armed *armed;
	struct rf_trigger_state state;
	/* "set" decides once for a connect, which takes two calls. */
	bool decided;
	bool fires;
	u64 window;			/* the last in which its moment came */
};

struct context {
	TAILQ_ENTRY(context) node;
	struct ibv_context *ibv;
	struct verbs_context real;	/* for its ops */
	u32 number;
	enum rdmafault_transport transport;
	char link[LINK_NAME_MAX];
	struct alarm alarm;		/* for its link's events */

	/* See events.c. The last two are -1 if the program has the device's own descriptor. */
	u32 events_waiting;
	int stand_in;
	int device_events;
	int our_events;
	/* For each rule that raises link events: on which ports it has, in which window. */
	struct {
		u32 serial;
		u64 window;
		u64 ports;
	} raised[SHM_RULES];
};

#define CQ_BUCKETS 256

struct cq {
	TAILQ_ENTRY(cq) node;
	struct ibv_cq *ibv;
	struct context *context;
	atomic_uint watched;		/* how many of its QPs are */
	int (*poll)(struct ibv_cq *cq, int room, struct ibv_wc *wc);
	int (*start_poll)(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr);
	int (*next_poll)(struct ibv_cq_ex *cq);
	/* The same by QP number, which spares most other QPs' completions a look-up. */
	atomic_uint watched_in[CQ_BUCKETS];
};

struct srq {
	TAILQ_ENTRY(srq) node;
	struct ibv_srq *ibv;
	struct context *context;
	atomic_bool watched;
	pthread_mutex_t posting;	/* guards what follows */
	struct rf_hold hold;
	bool closing;
	struct alarm alarm;
};

/* A work request and all that it points to. */
struct request {
	struct rf_fate fate;
	u32 holder;			/* the serial number that holding.c counts it under, or 0 */
	bool borrows;			/* an address handle, a window or a region */
	union {
		struct ibv_send_wr send;
		struct ibv_recv_wr recv;
	};
	struct ibv_sge sges[];		/* then any inline data */
};

/* From ibv_wr_start() to ibv_wr_complete(). */
struct batch {
	struct ibv_qp_ex real;		/* for its ops */
	struct request *first;
	struct request *last;
	int error;
};

/* Never freed, only reused: a completion may name a QP that another thread is destroying. */
struct qp {
	pthread_mutex_t posting[RF_DIRS];
	pthread_mutex_t lock;
	/* A rule is bound, or something remains of one. Else its posts go straight through. */
	atomic_bool watched;
	struct alarm alarm;

	/* Set when it is made. All from here on is cleared for reuse. */
	struct ibv_qp *ibv;
	int (*post_send)(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
	int (*post_recv)(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
	void (*wr_start)(struct ibv_qp_ex *qp);

	TAILQ_ENTRY(qp) node;
	struct context *context;
	struct cq *cqs[RF_DIRS];
	struct ibv_qp_cap cap;
	bool signals_all;
	bool inherited;			/* across a fork: it stays the parent's */

	bool closing;			/* under both posting locks */
	struct batch batch;		/* under posting[TX] */

	/* Under @lock. */
	u64 key;			/* in qps_by_number; 0 once it is closed */
	struct rf_qp_info info;
	struct binding *bindings;	/* oldest first; changed under control_lock too */
	struct shm_qp *record;
	struct shm_qp unlisted;	/* the record, if the board has no room */
	struct rf_hold hold[RF_DIRS];
	bool lending;			/* a request that borrows is on its way to the provider */
	struct {
		u64 wr_id;
		enum ibv_wc_status status;	/* 0 if there is none */
	} rewrite;			/* of one request's flush completion */
	u32 signalled;			/* sends accepted that will have a completion */
	u32 completed;			/* of those, with success */
	bool doomed;			/* a receive was given an error: the QP must follow */
	bool suspect;			/* it may have failed by itself */
	u8 timeout;
	u8 retry_cnt;
};

extern pthread_mutex_t control_lock;
extern struct map objects;		/* by the address of libibverbs's object */
extern struct map qps_by_number;
extern TAILQ_HEAD(armed_list, armed) rules;
extern TAILQ_HEAD(context_list, context) contexts;
extern TAILQ_HEAD(qp_list, qp) qps;
extern TAILQ_HEAD(srq_list, srq) srqs;

static inline void *find(const void *object)
{
	return map_get(&objects, (uintptr_t)object);
}

/* Under the QP's lock. */
static inline u32 qp_outstanding(const struct qp *qp)
{
	return max((s32)(qp->signalled - qp->completed), 0);
}

static inline u64 qp_key(const struct context *context, u32 qp_num)
{
	return (u64)context->number << 32 | qp_num;
}

/* job.c. The variables are set once job_join() has returned true. */
extern struct shm shm;
extern struct shm_file *shared;
extern struct shm_process self;

enum first_error { FIRST_FLUSH, FIRST_FAILED_REQUEST, FIRST_FAILED_VERB };

bool job_join(void);
void report_before(enum first_error error);
__printf(1, 2) void say(const char *format, ...);
bool start_thread(void *(*function)(void *unused));

/* process.c */
void process_describe(struct shm_process *process);
bool process_is_named(const struct rf_selection *selection, u64 added_ticks);
struct shm_qp *record_claim(void);

/* holding.c */
void holding_begin(struct request *request, const struct armed *armed);
void holding_end(struct request *request);
void holding_forget(void);

/* report.c */
int report_open(const char *folder);
void report_write(bool final);

/* alarm.c */
bool alarms_start(void);
void alarms_forget(void);
void alarm_by(struct alarm *alarm, u64 due);
void alarm_cancel(struct alarm *alarm);

/* rules.c. Under control_lock, but for rule_lives() and call_fails(). */
void rules_sync(void);
void rules_forget(void);
bool rule_lives(u32 serial);
bool armed_fires(struct armed *armed, struct rf_trigger_state *state,
		 const struct rf_qp_info *info, enum rf_point point, const struct rf_item *item,
		 u64 now);
void info_init(struct rf_qp_info *info, const struct context *context);
bool rule_selects_caller(const struct armed *armed, struct rf_qp_info *caller);
struct armed *call_match(const struct context *context, enum rf_point point,
			 enum rdmafault_qp_type type, const struct rf_item *item, u64 now);
bool call_fails(struct ibv_context *ibv, enum rf_point point, enum rdmafault_qp_type type, u64 len);
/* These under the QP's lock. */
void qp_bind(struct qp *qp);
struct binding *qp_match(struct qp *qp, enum rf_point point, const struct rf_item *item, u64 now);
void qp_record_fault(struct qp *qp, struct binding *binding, const struct rf_item *item);

/* context.c */
struct context *context_of(struct ibv_context *ibv);

/* cq.c. The first two under control_lock. */
struct cq *cq_track(struct context *context, struct ibv_cq *ibv);
void cqs_forget(const struct context *context);
void cq_count_watched(struct cq *cq, u32 qp_num, int step);
struct ibv_cq_ex *create_cq_ex(struct ibv_context *ibv, struct ibv_cq_init_attr_ex *attr);
int poll_cq(struct ibv_cq *ibv, int room, struct ibv_wc *wc);

/* qp.c */
struct ibv_qp *create_qp_ex(struct ibv_context *ibv, struct ibv_qp_init_attr_ex *attr);
struct qp *qp_adopt(struct ibv_qp *ibv);
void qp_close(struct qp *qp);
void qp_lock_posting(struct qp *qp);
void qp_unlock_posting(struct qp *qp);
/* These under the QP's lock. */
void qp_publish(struct qp *qp);
void qp_update_watch(struct qp *qp);
void qp_suspect(struct qp *qp);
void qp_found_in_error(struct qp *qp, bool certainly_failed);

/* request.c. A work request is a struct ibv_send_wr or a struct ibv_recv_wr, by @dir. */
void *wr_next(const void *wr, enum rdmafault_dir dir);
u32 wr_kinds(const void *wr, enum rdmafault_dir dir);
void wr_describe(const void *wr, enum rdmafault_dir dir, struct rf_item *item);
bool wr_fits(const void *wr, enum rdmafault_dir dir, const struct ibv_qp_cap *cap);
struct request *request_copy(const void *wr, enum rdmafault_dir dir, bool datagram);
struct request *request_take(struct rf_hold *hold, u64 now);
void request_corrupt(struct request *request, enum rf_action action);
bool request_borrows(const struct request *request, const void *object);
bool any_request_borrows(void);
void request_free(struct request *request);
void requests_discard(struct rf_hold *hold);

/* post.c */
#define UNTOUCHED (-1)

int post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int intercept(struct qp *qp, void **wr, enum rdmafault_dir dir, bool all_or_none);
void count_refusal(struct qp *qp, const void *wr, enum rdmafault_dir dir, int err);
bool resend(struct qp *qp, struct request *request, u64 now);

/* batch.c */
bool batch_knows(u64 send_ops);
void wr_start(struct ibv_qp_ex *ibv);

/* release.c. Under the posting lock of each direction concerned, but for the last two. */
void qp_move_to_error(struct qp *qp);
void qp_release(struct qp *qp, enum rdmafault_dir dir);
void qp_discard(struct qp *qp);
void qp_ring(struct alarm *alarm);
void release_borrowers(const void *object);

/* srq.c */
struct ibv_srq *create_srq_ex(struct ibv_context *ibv, struct ibv_srq_init_attr_ex *attr);
int post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
void srq_rules_changed(struct srq *srq);
void srq_close(struct srq *srq);

/* events.c */
void events_open(struct context *context);
void events_close(struct context *context);
void events_forget(void);
void event_raise(struct context *context, enum ibv_event_type type, void *element, int port);
void events_withdraw(const void *element);

/* moment.c */
void qp_raise_event(struct qp *qp, enum ibv_event_type type);
void qp_tick(struct qp *qp);
void context_ring(struct alarm *alarm);

#pragma GCC visibility pop

#endif
