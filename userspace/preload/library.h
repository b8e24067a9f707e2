/* SPDX-License-Identifier: GPL-2.0 */
/*
 * librdmafault.so is the verbs plane inside an application. Its locks are, outermost first:
 *
 * - An open batch, and cq->session.lock. The application holds them between calls, as it would hold
 *   its provider's locks, so no thread of ours ever takes them.
 * - qp->posting[TX], qp->posting[RX] and srq->posting. They are held to carry out the engine's
 *   steps, which keeps the held requests in order. A post that passes takes none of them.
 * - control_lock. It guards the rules, the lists of objects, and changes to the maps.
 * - qp->lock and srq->lock. Each guards its object's state and its part of the engine. A poll takes
 *   a QP's inside the provider's own lock, so nothing may call the provider while holding it.
 * - cq->completers_lock, and the private locks of the files that have one.
 *
 * A post or a poll that meets no fault writes only to its own QP or SRQ, and to its CPU's counters.
 */
#ifndef RF_LIBRARY_H
#define RF_LIBRARY_H

#include <assert.h>
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "core/verbs/vqp.h"
#include "shm/shm.h"
#include "batch.h"
#include "binding.h"
#include "glibc.h"
#include "lock.h"
#include "map.h"
#include "real.h"

#pragma GCC visibility push(hidden)

#define TX RDMAFAULT_DIR_TX
#define RX RDMAFAULT_DIR_RX
#define EXPORT __attribute__((visibility("default")))
/* This keeps the code for intercepted objects out of the path of the others. */
#define SLOW_PATH __attribute__((noinline))

/* This finds the function of libc that our wrapper of the same name hides. */
#define NEXT(name, lookup) ({ \
	static void *_Atomic __next; \
	(typeof(name) *)(__next ?: (__next = (lookup))); \
})
/* This calls a function that returns an object, and that the installed rdma-core may not have. */
#define CALL_IF_PRESENT(function, ...) \
	((function) ? (function)(__VA_ARGS__) : (errno = EOPNOTSUPP, NULL))

/* The timer thread calls @expire at the time @due. */
struct timer {
	TAILQ_ENTRY(timer) node;
	u64 due;
	bool set;
	void (*expire)(struct timer *timer);
};

/* wakeup.c says what this is. Without it, @device_fd and @injected_fd are -1. */
struct wakeup {
	int epoll_fd;
	int device_fd;
	int injected_fd;
};

struct context {
	TAILQ_ENTRY(context) node;
	struct ibv_context *ibv;
	struct verbs_context real;	/* It keeps the provider's ops. */
	u32 number;
	enum rdmafault_transport transport;
	enum rf_driver driver;
	char link[LINK_NAME_MAX];
	struct timer timer;		/* It raises the events of the link. */

	/* events.c uses these two. */
	u32 events_waiting;
	struct wakeup async;

	/* Only the timer thread uses the rest. Port N has bit N modulo 64. */
	u64 ports_down;
	bool fatal;
	/* For each rule, this tells which ports have had its event in which window. */
	struct {
		u32 serial;
		u64 window;
		u64 ports;
	} raised[SHM_RULES];
};

#define CQ_BUCKETS 256

/* It links a QP into a CQ while the engine has completions of the QP for that CQ. */
struct completer {
	TAILQ_ENTRY(completer) node;
	struct qp *qp;
	struct cq *_Atomic cq;		/* It is NULL while the node is on no list. */
};

/* poll_ex.c says what this is. */
struct poll_session {
	pthread_mutex_t lock;		/* It is held for the length of the session. */
	atomic_ulong owner;		/* It is that thread's pthread_t, or 0. */
	struct ibv_cq_ex real;		/* It keeps the provider's readers while ours are in. */
	struct ibv_wc wc;		/* Our readers show this completion. */
	bool presenting;		/* Our readers are in. */
	bool provider_open;		/* The provider's end_poll has yet to be called. */
};

TAILQ_HEAD(cq_list, cq);
TAILQ_HEAD(completer_list, completer);

typedef int (*_Atomic atomic_poll_fn)(struct ibv_cq *cq, int room, struct ibv_wc *wc);
typedef const struct rf_nic_profile *_Atomic atomic_profile;

struct cq {
	TAILQ_ENTRY(cq) node;
	struct ibv_cq *ibv;
	struct context *context;
	atomic_uint intercepted;		/* This many of its QPs are intercepted. */
	atomic_uint completing;		/* This counts the @completers, and a session. */
	atomic_poll_fn poll;		/* It is the provider's, until a QP has a profile. */
	int (*start_poll)(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr);
	int (*next_poll)(struct ibv_cq_ex *cq);
	void (*end_poll)(struct ibv_cq_ex *cq);
	uint32_t (*read_vendor_err)(struct ibv_cq_ex *cq);
	atomic_profile nic;		/* Its newest QP has this profile. */
	struct lock completers_lock;
	struct completer_list completers;
	struct poll_session session;

	/* channel.c uses these three. */
	TAILQ_ENTRY(cq) notified_node;
	atomic_bool armed;
	bool notified;

	/* These count @intercepted by QP number, which spares most other completions a look-up. */
	atomic_uint intercepted_in[CQ_BUCKETS];
};

struct srq {
	TAILQ_ENTRY(srq) node;
	struct ibv_srq *ibv;
	struct context *context;
	atomic_bool intercepted;
	struct rf_qp_info info;		/* It describes the caller to the rules. */
	pthread_mutex_t posting;
	bool closing;			/* @posting guards it. */
	struct timer timer;
	struct lock lock;		/* It guards the fields that follow. */
	struct bindings bindings;
	struct rf_vqp vqp;
};

/* This is a copy of a work request, with its SGEs and inline data. */
struct held_wr {
	struct rf_held_wr engine;
	bool counted;			/* holding.c counts it for its rule. */
	union {
		struct ibv_send_wr send;
		struct ibv_recv_wr recv;
	};
	struct ibv_sge sges[];		/* Any inline data follows the SGEs. */
};

/* post.h says what these are. */
struct shortcuts {
	/* For each enum rdmafault_post, this is NULL or the one binding that it can match. */
	struct binding *of[RF_POST_OTHER + 1];
	bool opened[RF_DIRS];
};

/* This is reused but never freed, as a completion may name a QP that another thread destroys. */
struct qp {
	pthread_mutex_t posting[RF_DIRS];
	struct lock lock;
	/* Unless a rule is bound or a fault is not over, posts go straight to the provider. */
	atomic_bool intercepted;
	struct timer timer;

	/* These are set when the QP is created. Every field from here on is cleared for reuse. */
	struct ibv_qp *ibv;
	int (*post_send)(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
	int (*post_recv)(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
	void (*wr_start)(struct ibv_qp_ex *qp);

	TAILQ_ENTRY(qp) node;
	struct context *context;
	struct cq *cqs[RF_DIRS];
	bool inherited;			/* It came across a fork, and remains the parent's. */

	bool closing;			/* It is changed under both posting locks. */
	atomic_bool retries_unchecked;	/* It changes under posting[TX]. See modify.c. */
	struct batch batch;

	/* @lock guards the fields that follow. */
	/* This is its key in qps_by_number, or 0 once it is closed. */
	u64 key;
	struct rf_qp_info info;
	struct bindings bindings;
	struct shortcuts shortcuts;
	struct rf_vqp vqp;
	struct completer completers[RF_DIRS];
	struct shm_qp *record;
	struct shm_qp unlisted;	/* This is the record if the shm file has no room. */
	bool suspect;			/* It may have failed, so its state must be queried. */
};

extern pthread_mutex_t control_lock;
extern struct map objects;		/* The key is the address of libibverbs's object. */
extern struct map qps_by_number;
extern TAILQ_HEAD(entry_list, rf_rule_entry) rules;
extern TAILQ_HEAD(context_list, context) contexts;
extern TAILQ_HEAD(qp_list, qp) qps;
extern TAILQ_HEAD(srq_list, srq) srqs;

static inline void *find(const void *object)
{
	return map_get(&objects, (uintptr_t)object);
}

static inline const struct ibv_context_ops *provider_ops(const struct ibv_context *ibv)
{
	return &((const struct context *)find(ibv))->real.context.ops;
}

/* Return: zeroed memory that shares no cache line with other data; or NULL. */
static inline void *calloc_lines(size_t size)
{
	void *memory = aligned_alloc(CACHE_LINE, roundup(size, CACHE_LINE));

	return memory ? memset(memory, 0, size) : NULL;
}

/*
 * Takes a posting lock in a thread of the application. A doorbell may be a write(), where a
 * cancelled thread would die with the lock. Return: the argument for posting_end().
 */
static inline int posting_begin(pthread_mutex_t *posting)
{
	int cancel;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	pthread_mutex_lock(posting);
	return cancel;
}

static inline void posting_end(pthread_mutex_t *posting, int cancel)
{
	pthread_mutex_unlock(posting);
	pthread_setcancelstate(cancel, NULL);
}

static inline void qp_close_shortcuts(struct qp *qp)
{
	memset(&qp->shortcuts, 0, sizeof(qp->shortcuts));
}

/*
 * The holder may change what a post must do, so the next one goes through the engine. Only posts
 * and polls, which know better, call lock_take() themselves.
 */
static inline void qp_lock(struct qp *qp)
{
	lock_take(&qp->lock);
	qp_close_shortcuts(qp);
}

static inline void qp_unlock(struct qp *qp)
{
	lock_release(&qp->lock);
}

static inline u64 qp_key(const struct context *context, u32 qp_num)
{
	return (u64)context->number << 32 | qp_num;
}

/* job.c. The variables are set once job_join() has returned true. */
extern struct shm shm;
extern struct shm_file *shared;
extern struct shm_process self;
extern struct rf_process_info self_info;	/* This is @self as rules see it. */

enum first_error { FIRST_FLUSH, FIRST_FAILED_REQUEST, FIRST_FAILED_VERB };

bool job_join(void);
void report_before(enum first_error error);
__printf(1, 2) void log_message(const char *format, ...);

/* process.c */
void process_describe(struct shm_process *process);
bool process_is_named(const struct rf_selection *selection, u64 added_ticks);
struct shm_qp *record_claim(void);

/* holding.c */
void holding_after_fork(void);

/* report.c */
int report_open(const char *folder);
void report_write(bool final);

/* timer.c */
void *run_timers(void *unused);
void timers_init(void);
void timers_after_fork(void);
void timer_arm(struct timer *timer, u64 due);
void timer_cancel(struct timer *timer);

/* rules.c. The caller holds control_lock, except for rule_lives() and call_fails(). */
void rules_sync(void);
void rules_after_fork(void);
bool rule_lives(u32 serial);
void info_init(struct rf_qp_info *info, const struct context *context);
bool call_fails(struct ibv_context *ibv, enum rf_point point, enum rdmafault_qp_type type, u64 len);
/* The caller holds the object's lock too. */
void qp_bind(struct qp *qp);
void srq_bind(struct srq *srq);

/* context.c */
struct context *context_of(struct ibv_context *ibv);
struct ibv_context *context_opened(struct ibv_context *ibv);
int provider_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask);
int provider_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask,
		      struct ibv_qp_init_attr *init);

/* dlsym.c */
void *real_dlvsym(void *handle, const char *name, const char *version);

/* direct.c */
void bypass_note(const char *how);
/* The caller holds control_lock. */
void bypass_warn(void);

/* cq.c. The caller of the first two holds control_lock. */
void cqs_forget(const struct context *context);
void cqs_after_fork(void);
void cq_count_intercepted(struct cq *cq, u32 qp_num, int step);
bool cq_ex_begin(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr,
		 struct ibv_cq_init_attr_ex *asked);
struct ibv_cq_ex *cq_ex_end(struct ibv_cq_ex *ibv, struct ibv_cq_init_attr_ex *attr,
			    const struct ibv_cq_init_attr_ex *asked);
struct ibv_cq_ex *create_cq_ex(struct ibv_context *ibv, struct ibv_cq_init_attr_ex *attr);

static inline bool may_be_intercepted(const struct cq *cq, u32 qp_num)
{
	return cq->intercepted_in[qp_num % CQ_BUCKETS];
}

/* poll.c */
int poll_cq(struct ibv_cq *ibv, int room, struct ibv_wc *wc);
bool poll_inspect(const struct cq *cq, struct ibv_wc *wc);
int poll_soft_cqs(struct cq *cq, int room, struct ibv_wc *wc, u32 backlog);
/* The caller holds the QP's lock. */
void qp_update_completers(struct qp *qp);

/* poll_ex.c */
void poll_ex_wrap(struct cq *cq);

/* profile.c */
uint32_t profile_read_vendor_err(struct ibv_cq_ex *ibv);
void qp_read_profile(struct qp *qp);

/* channel.c */
struct ibv_comp_channel *channel_lend(struct ibv_comp_channel *ibv);
void channel_reclaim(struct ibv_cq *cq, struct ibv_comp_channel *ibv);
int req_notify_cq(struct ibv_cq *ibv, int solicited_only);
void channel_notify(struct cq *cq);
void channel_withdraw(struct cq *cq);
void channels_after_fork(void);

/* qp.c */
enum rdmafault_qp_type qp_type_of(enum ibv_qp_type type);
struct ibv_qp *qp_ex_created(struct ibv_qp *ibv, const struct ibv_qp_init_attr_ex *attr,
			     bool is_plain);
struct ibv_qp *create_qp_ex(struct ibv_context *ibv, struct ibv_qp_init_attr_ex *attr);
struct qp *qp_adopt(struct ibv_qp *ibv);
void qp_close(struct qp *qp);
void qp_lock_posting(struct qp *qp);
void qp_unlock_posting(struct qp *qp);
/* The caller of these holds the QP's lock. */
void qp_publish(struct qp *qp);
void qp_update_intercept(struct qp *qp);
void qp_suspect(struct qp *qp);
void qp_found_in_error(struct qp *qp, bool certainly_failed);

/* modify.c. The caller holds no lock of the QP. */
void qp_refresh_retries(struct qp *qp);

/* wr.c. A work request is a struct ibv_send_wr or a struct ibv_recv_wr, as @dir says. */
bool wrs_point_to_objects(void);

/* Binding a window counts as a registration. Return: as rf_post_of() does. */
static inline u8 post_of_opcode(enum ibv_wr_opcode opcode)
{
	static const u8 posts[] = {
		[IBV_WR_SEND] = RDMAFAULT_POST_SEND,
		[IBV_WR_SEND_WITH_IMM] = RDMAFAULT_POST_SEND,
		[IBV_WR_SEND_WITH_INV] = RDMAFAULT_POST_SEND,
		[IBV_WR_RDMA_WRITE] = RDMAFAULT_POST_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = RDMAFAULT_POST_WRITE,
		[IBV_WR_RDMA_READ] = RDMAFAULT_POST_READ,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = RDMAFAULT_POST_ATOMIC,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = RDMAFAULT_POST_ATOMIC,
		[IBV_WR_BIND_MW] = RDMAFAULT_POST_REG_MR,
		[IBV_WR_LOCAL_INV] = RDMAFAULT_POST_LOCAL_INV,
	};

	return likely(opcode < ARRAY_SIZE(posts)) ? posts[opcode] : RF_POST_OTHER;
}

static inline bool wr_is_signalled(const struct ibv_send_wr *wr)
{
	return wr->send_flags & IBV_SEND_SIGNALED;
}

/* post.c */
int post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int qp_offer(struct qp *qp, const void **wr, enum rdmafault_dir dir, bool all_or_none);
int qp_post_taken(struct qp *qp, enum rdmafault_dir dir, int result);
int qp_post_failed(struct qp *qp, const void *wr, enum rdmafault_dir dir, int err);

static inline int qp_post_to_provider(struct qp *qp, void *wr, void **bad, enum rdmafault_dir dir)
{
	return dir == TX ? qp->post_send(qp->ibv, wr, (struct ibv_send_wr **)bad) :
			   qp->post_recv(qp->ibv, wr, (struct ibv_recv_wr **)bad);
}

/* release.c */
void qp_release(struct qp *qp, enum rdmafault_dir dir);
void qp_discard(struct qp *qp);
void qp_timer_expired(struct timer *timer);
void qps_release_object(const void *object);

/* srq.c */
struct ibv_srq *create_srq_ex(struct ibv_context *ibv, struct ibv_srq_init_attr_ex *attr);
int post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
void srq_close(struct srq *srq);

/* wakeup.c */
bool wakeup_open(struct wakeup *wakeup, int *fd);
void wakeup_close(struct wakeup *wakeup, int *fd);
bool wakeup_wait(int epoll_fd);

/* events.c */
void events_close(struct context *context);
void events_after_fork(void);
void event_raise(struct context *context, enum ibv_event_type type, void *element, int port);
void events_withdraw(const void *element);

/* link.c */
void link_timer_expired(struct timer *timer);
int query_port(struct ibv_context *ibv, u8 port, struct ibv_port_attr *attr, size_t size);

/* mr.c */
bool dmabuf_fails(struct ibv_pd *pd, size_t length, int fd);

#pragma GCC visibility pop

#endif
