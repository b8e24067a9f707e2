// SPDX-License-Identifier: GPL-2.0
/* Asynchronous events. The injected ones wait here, and wakeup.c wakes the application. */
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "library.h"

/* This limits the injected events that wait for an application which never reads them. */
#define WAITING_MAX 4096

struct event {
	TAILQ_ENTRY(event) node;
	struct context *context;
	struct ibv_async_event ibv;
	const void *element;		/* It is NULL for an event of a link. */
	bool delivered;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t acknowledged = PTHREAD_COND_INITIALIZER;
static TAILQ_HEAD(, event) events = TAILQ_HEAD_INITIALIZER(events);
/* This is held while libibverbs reads an event, with the device's descriptor back in async_fd. */
static pthread_mutex_t reading = PTHREAD_MUTEX_INITIALIZER;

static void discard(struct event *event)
{
	TAILQ_REMOVE(&events, event, node);
	free(event);
}

static void mark_delivered(struct event *event)
{
	eventfd_t one;

	eventfd_read(event->context->async.injected_fd, &one);
	event->context->events_waiting--;
	event->delivered = true;
}

void events_close(struct context *context)
{
	struct event *event, *next;

	pthread_mutex_lock(&lock);
	for (event = TAILQ_FIRST(&events); event; event = next) {
		next = TAILQ_NEXT(event, node);
		if (event->context == context)
			discard(event);
	}
	pthread_mutex_unlock(&lock);
}

/* The injected events of the contexts that a child inherits belong to its parent. */
void events_after_fork(void)
{
	struct context *context;

	pthread_mutex_init(&lock, NULL);
	pthread_mutex_init(&reading, NULL);
	pthread_cond_init(&acknowledged, NULL);
	TAILQ_INIT(&events);
	TAILQ_FOREACH(context, &contexts, node) {
		if (context->async.injected_fd < 0)
			continue;
		close(context->async.injected_fd);
		context->async.injected_fd = -1;
	}
}

/* @element is the QP, CQ or SRQ. It is NULL for an event of a link, which has @port instead. */
void event_raise(struct context *context, enum ibv_event_type type, void *element, int port)
{
	struct event *event = calloc(1, sizeof(*event));

	if (!event)
		return;
	*event = (struct event){ .context = context, .ibv.event_type = type, .element = element };
	if (element)
		event->ibv.element.qp = element;
	else
		event->ibv.element.port_num = port;
	pthread_mutex_lock(&lock);
	if (context->events_waiting < WAITING_MAX) {
		context->events_waiting++;
		TAILQ_INSERT_TAIL(&events, event, node);
		eventfd_write(context->async.injected_fd, 1);
	} else {
		free(event);
	}
	pthread_mutex_unlock(&lock);
}

/*
 * @element is being destroyed. As libibverbs does, this drops its unread events and waits until
 * the application has acknowledged the others.
 */
void events_withdraw(const void *element)
{
	struct event *event;

	pthread_mutex_lock(&lock);
	for (;;) {
		TAILQ_FOREACH(event, &events, node)
			if (event->element == element)
				break;
		if (!event)
			break;
		if (event->delivered) {
			pthread_cond_wait(&acknowledged, &lock);
		} else {
			mark_delivered(event);
			discard(event);
		}
	}
	pthread_mutex_unlock(&lock);
}

static bool read_injected(struct context *context, struct ibv_async_event *taken)
{
	struct event *event;
	bool found = false;

	pthread_mutex_lock(&lock);
	TAILQ_FOREACH(event, &events, node) {
		if (event->context != context || event->delivered)
			continue;
		found = true;
		*taken = event->ibv;
		mark_delivered(event);
		if (!event->element)
			discard(event);
		break;
	}
	pthread_mutex_unlock(&lock);
	return found;
}

/* Return: the result of ibv_get_async_event(), or 1 if the device has no event. */
static int read_device(struct context *context, struct ibv_async_event *event)
{
	struct pollfd device = { .fd = context->async.device_fd, .events = POLLIN };
	int result = 1;

	pthread_mutex_lock(&reading);
	if (poll(&device, 1, 0) > 0) {
		context->ibv->async_fd = device.fd;
		result = REAL(ibv_get_async_event, context->ibv)(context->ibv, event);
		context->ibv->async_fd = context->async.epoll_fd;
	}
	pthread_mutex_unlock(&reading);
	return result < 0 && errno == EAGAIN ? 1 : result;
}

static void inspect_event(const struct ibv_async_event *event)
{
	struct qp *qp;

	if (event->event_type > IBV_EVENT_GID_CHANGE ||
	    !rf_async_events[event->event_type].fails_qp)
		return;
	qp = find(event->element.qp);
	if (!qp || qp->inherited)
		return;
	qp_lock(qp);
	if (qp->key)
		qp_suspect(qp);
	qp_unlock(qp);
}

EXPORT int ibv_get_async_event(struct ibv_context *ibv, struct ibv_async_event *event)
{
	struct context *context = find(ibv);

	if (!context || context->async.device_fd < 0)
		return REAL(ibv_get_async_event, ibv)(ibv, event);
	for (;;) {
		int result, cancel;

		/* Applications cancel this thread, which must not die while it holds a lock. */
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
		result = read_injected(context, event) ? 0 : read_device(context, event);
		pthread_setcancelstate(cancel, NULL);
		if (!result)
			inspect_event(event);
		if (result <= 0)
			return result;
		if (!wakeup_wait(context->async.epoll_fd))
			return -1;
		/* An application may close the device while this thread is waiting. */
		if (find(ibv) != context) {
			errno = EIO;
			return -1;
		}
	}
}

/*
 * libibverbs must not count an injected event, because destroying an object waits until the
 * count of acknowledged events equals the kernel's count of events.
 */
EXPORT void ibv_ack_async_event(struct ibv_async_event *ibv)
{
	struct event *event;
	bool ours = false;

	pthread_mutex_lock(&lock);
	TAILQ_FOREACH(event, &events, node) {
		if (!event->delivered || event->ibv.event_type != ibv->event_type ||
		    event->element != ibv->element.qp)
			continue;
		ours = true;
		discard(event);
		pthread_cond_broadcast(&acknowledged);
		break;
	}
	pthread_mutex_unlock(&lock);
	/* An event does not name its device. This verb uses only the public fields of objects. */
	if (!ours)
		REAL_FOR(ibv_ack_async_event, NULL)(ibv);
}
