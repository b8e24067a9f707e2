// SPDX-License-Identifier: GPL-2.0
/*
 * Preloaded in front of librdmafault.so, it records what the verbs return to an application. It
 * appends a line to the file $OBSERVER_LOG for each completion of an RC QP, for each refused post
 * and for each asynchronous event.
 *
 * With OBSERVER_PAUSE="DEVICE N", the Nth ibv_post_send() to an RC QP of the device writes "paused"
 * to the log, and waits until the file $OBSERVER_LOG.go exists. A test can so begin a fault that
 * counts nothing, such as a dead link, at the same request in every run.
 */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_OBJECTS 64
#define SETTLE_SLEEPS 30
#define DISCONNECT_SETTLES 4
#define SLEEP_US 5000

#define NEXT(name) ((typeof(name) *)dlvsym(RTLD_NEXT, #name, "IBVERBS_1.1"))

/* The applications that are observed open devices and connect QPs in one thread at a time. */
static struct {
	const struct ibv_context *context;
	struct ibv_context_ops real;
} contexts[MAX_OBJECTS];
static struct {
	const struct ibv_context *context;
	uint32_t number;
	struct ibv_qp *qp;
} qps[MAX_OBJECTS];
static int context_count, qp_count;
static bool has_failed;

static int log_fd = -1, posts_until_pause;
static char pause_device[IBV_SYSFS_NAME_MAX], go_path[PATH_MAX];

__attribute__((constructor)) static void read_settings(void)
{
	const char *log = getenv("OBSERVER_LOG"), *pause_at = getenv("OBSERVER_PAUSE");

	log_fd = log ? open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644) : -1;
	if (log_fd < 0)
		errx(2, "cannot open $OBSERVER_LOG");
	snprintf(go_path, sizeof(go_path), "%s.go", log);
	if (pause_at && sscanf(pause_at, "%63s %d", pause_device, &posts_until_pause) != 2)
		errx(2, "$OBSERVER_PAUSE is not DEVICE N");
}

/* A line is one write(), so the lines of several processes do not mix. */
__attribute__((format(printf, 2, 3)))
static void record(const struct ibv_context *context, const char *format, ...)
{
	char text[128];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	dprintf(log_fd, "%s %s\n", context->device->name, text);
}

/* Lets the device and the application's other threads finish what they are doing. */
static void settle(void)
{
	int i;

	for (i = 0; i < SETTLE_SLEEPS; i++)
		usleep(SLEEP_US);
}

/* The newest entry wins, because a closed context's address may be used again. */
static const struct ibv_context_ops *real_ops(const struct ibv_context *context)
{
	int i = context_count - 1;

	while (contexts[i].context != context)
		i--;
	return &contexts[i].real;
}

static struct ibv_qp *find_qp(const struct ibv_context *context, uint32_t number)
{
	int i;

	for (i = qp_count - 1; i >= 0; i--)
		if (qps[i].context == context && qps[i].number == number)
			return qps[i].qp;
	return NULL;
}

/* A query overwrites ibv_qp.state, and the application must not notice ours. */
static void record_state(struct ibv_qp *qp)
{
	enum ibv_qp_state field = qp->state;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	int error = ibv_query_qp(qp, &attr, IBV_QP_STATE, &init);

	qp->state = field;
	record(qp->context, "state ibv_qp.state %d, queried %d", field,
	       error ? -1 : (int)attr.qp_state);
}

/* Unlike a flush, this cannot be polled after its QP was destroyed. */
static bool is_failure(const struct ibv_wc *wc)
{
	return wc->status && wc->status != IBV_WC_WR_FLUSH_ERR;
}

/*
 * Most applications stop after the poll that returns a failure. Which flushes they see would be a
 * matter of luck, so that poll waits for the flushes.
 */
static int poll_batch(struct ibv_cq *cq, int max, struct ibv_wc *wcs)
{
	const struct ibv_context_ops *real = real_ops(cq->context);
	int count = real->poll_cq(cq, max, wcs), more, i;

	for (i = 0; i < count; i++) {
		if (!is_failure(&wcs[i]))
			continue;
		has_failed = true;
		settle();
		more = count < max ? real->poll_cq(cq, max - count, wcs + count) : 0;
		return more < 0 ? more : count + more;
	}
	return count;
}

static int poll_cq(struct ibv_cq *cq, int max, struct ibv_wc *wcs)
{
	int count = poll_batch(cq, max, wcs), i;

	for (i = 0; i < count; i++) {
		const struct ibv_wc *wc = &wcs[i];
		struct ibv_qp *qp = find_qp(cq->context, wc->qp_num);

		if (!qp)
			continue;
		record(cq->context, "completion qp %u cq %u status %d opcode %d vendor_err %u",
		       wc->qp_num, cq->handle, wc->status, wc->opcode, wc->vendor_err);
		if (is_failure(wc))
			record_state(qp);
	}
	return count;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	int error;

	if (posts_until_pause && qp->qp_type == IBV_QPT_RC &&
	    !strcmp(qp->context->device->name, pause_device) && !--posts_until_pause) {
		settle();
		record(qp->context, "paused");
		while (access(go_path, F_OK))
			usleep(SLEEP_US);
		settle();
	}
	error = real_ops(qp->context)->post_send(qp, wr, bad);
	if (error)
		record(qp->context, "refusal %s %d", __func__, error);
	return error;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	int error = real_ops(qp->context)->post_recv(qp, wr, bad);

	if (error)
		record(qp->context, "refusal %s %d", __func__, error);
	return error;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = NEXT(ibv_open_device)(device);

	if (!context)
		return NULL;
	if (context_count == MAX_OBJECTS)
		errx(2, "too many devices to observe");
	contexts[context_count].context = context;
	contexts[context_count++].real = context->ops;
	context->ops.poll_cq = poll_cq;
	context->ops.post_send = post_send;
	context->ops.post_recv = post_recv;
	return context;
}

/* There are several ways to create a QP, but every QP is modified before it is used. */
int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	if (qp->qp_type == IBV_QPT_RC && find_qp(qp->context, qp->qp_num) != qp) {
		if (qp_count == MAX_OBJECTS)
			errx(2, "too many QPs to observe");
		qps[qp_count].context = qp->context;
		qps[qp_count].number = qp->qp_num;
		qps[qp_count++].qp = qp;
	}
	return NEXT(ibv_modify_qp)(qp, attr, mask);
}

/* After a failure, the peer's answer to a disconnect would race with the application's exit. */
int ibv_destroy_qp(struct ibv_qp *qp)
{
	int i;

	for (i = 0; has_failed && i < DISCONNECT_SETTLES; i++)
		settle();
	return NEXT(ibv_destroy_qp)(qp);
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	int error = NEXT(ibv_get_async_event)(context, event);

	if (!error)
		record(context, "event %s", ibv_event_type_str(event->event_type));
	return error;
}
