// SPDX-License-Identifier: GPL-2.0
/*
 * Asynchronous events. Applications sleep on a context's async_fd, which only the kernel can
 * wake. So they get an epoll descriptor in its place, which is readable when the device has an
 * event or when one has been injected.
 */
#include <poll.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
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
/* This maps an epoll descriptor plus one to its context. It is changed under @lock. */
static struct map contexts_by_epoll;

static bool epoll_add(int epoll, int fd)
{
	return !epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN });
}

/* If the process has no descriptors to spare, the context gets no injected events. */
void events_open(struct context *context)
{
	int ours = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
	int both = epoll_create1(EPOLL_CLOEXEC);

	pthread_mutex_lock(&lock);
	if (epoll_add(both, ours) && epoll_add(both, context->ibv->async_fd) &&
	    map_put(&contexts_by_epoll, both + 1, context)) {
		fcntl(context->ibv->async_fd, F_SETFL, O_NONBLOCK);
		context->injected_fd = ours;
		context->device_fd = context->ibv->async_fd;
		context->epoll_fd = both;
		context->ibv->async_fd = both;
	} else {
		close(ours);
		close(both);
	}
	pthread_mutex_unlock(&lock);
}

static void discard(struct event *event)
{
	TAILQ_REMOVE(&events, event, node);
	free(event);
}

static void mark_delivered(struct event *event)
{
	eventfd_t one;

	eventfd_read(event->context->injected_fd, &one);
	event->context->events_waiting--;
	event->delivered = true;
}

void events_close(struct context *context)
{
	struct event *event, *next;

	if (context->device_fd < 0)
		return;
	pthread_mutex_lock(&lock);
	for (event = TAILQ_FIRST(&events); event; event = next) {
		next = TAILQ_NEXT(event, node);
		if (event->context == context)
			discard(event);
	}
	map_remove(&contexts_by_epoll, context->epoll_fd + 1, context);
	pthread_mutex_unlock(&lock);
	context->ibv->async_fd = context->device_fd;
	close(context->epoll_fd);
	if (context->injected_fd >= 0)
		close(context->injected_fd);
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
		if (context->injected_fd < 0)
			continue;
		close(context->injected_fd);
		context->injected_fd = -1;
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
		eventfd_write(context->injected_fd, 1);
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
	struct pollfd device = { .fd = context->device_fd, .events = POLLIN };
	int result = 1;

	pthread_mutex_lock(&reading);
	if (poll(&device, 1, 0) > 0) {
		context->ibv->async_fd = device.fd;
		result = REAL(ibv_get_async_event)(context->ibv, event);
		context->ibv->async_fd = context->epoll_fd;
	}
	pthread_mutex_unlock(&reading);
	return result < 0 && errno == EAGAIN ? 1 : result;
}

static void inspect_event(const struct ibv_async_event *event)
{
	struct qp *qp;

	if (event->event_type > IBV_EVENT_CLIENT_REREGISTER ||
	    !rf_async_events[event->event_type].fails_qp)
		return;
	qp = find(event->element.qp);
	if (!qp || qp->inherited)
		return;
	pthread_mutex_lock(&qp->lock);
	if (qp->key)
		qp_suspect(qp);
	pthread_mutex_unlock(&qp->lock);
}

/* We wait in poll() where libibverbs would read(), and only read() restarts under SA_RESTART. */
static bool signals_restart_reads(void)
{
	struct sigaction action;
	int number;

	for (number = 1; errno == EINTR && number <= SIGSYS; number++)
		if (!sigaction(number, NULL, &action) && action.sa_handler != SIG_DFL &&
		    action.sa_handler != SIG_IGN && !(action.sa_flags & SA_RESTART))
			return false;
	return errno == EINTR;
}

EXPORT int ibv_get_async_event(struct ibv_context *ibv, struct ibv_async_event *event)
{
	struct context *context = find(ibv);

	if (!context || context->device_fd < 0)
		return REAL(ibv_get_async_event)(ibv, event);
	for (;;) {
		struct pollfd either = { .fd = context->epoll_fd, .events = POLLIN };
		int result, cancel;

		/* Applications cancel this thread, which must not die while it holds a lock. */
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
		result = read_injected(context, event) ? 0 : read_device(context, event);
		pthread_setcancelstate(cancel, NULL);
		if (!result)
			inspect_event(event);
		if (result <= 0)
			return result;
		if (fcntl(either.fd, F_GETFL) & O_NONBLOCK) {
			errno = EAGAIN;
			return -1;
		}
		if (poll(&either, 1, -1) < 0 && !signals_restart_reads())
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
	if (!ours)
		REAL(ibv_ack_async_event)(ibv);
}

/* Return: the attribute in which a command names the descriptor for its object's events, or -1. */
static int event_attribute(const struct ib_uverbs_ioctl_hdr *command)
{
	switch (command->object_id) {
	case UVERBS_OBJECT_CQ:
		return command->method_id == UVERBS_METHOD_CQ_CREATE ?
		       UVERBS_ATTR_CREATE_CQ_EVENT_FD : -1;
	case UVERBS_OBJECT_QP:
		return command->method_id == UVERBS_METHOD_QP_CREATE ?
		       UVERBS_ATTR_CREATE_QP_EVENT_FD : -1;
	case UVERBS_OBJECT_SRQ:
		return command->method_id == UVERBS_METHOD_SRQ_CREATE ?
		       UVERBS_ATTR_CREATE_SRQ_EVENT_FD : -1;
	case UVERBS_OBJECT_WQ:
		return command->method_id == UVERBS_METHOD_WQ_CREATE ?
		       UVERBS_ATTR_CREATE_WQ_EVENT_FD : -1;
	default:
		return -1;
	}
}

static void substitute_device_fd(struct ib_uverbs_ioctl_hdr *command)
{
	int wanted = event_attribute(command), i;

	for (i = 0; wanted >= 0 && i < command->num_attrs; i++) {
		struct ib_uverbs_attr *attr = &command->attrs[i];
		const struct context *context;

		context = attr->attr_id == wanted && attr->data_s64 >= 0 ?
			  map_get(&contexts_by_epoll, attr->data + 1) : NULL;
		if (context)
			attr->data = context->device_fd;
	}
}

/*
 * libibverbs passes async_fd to the kernel with each new object, even inside providers' own
 * calls such as mlx5dv_create_qp(). They all come here, where the device's descriptor is put
 * back.
 */
EXPORT int ioctl(int fd, unsigned long request, ...)
{
	void *argument;
	va_list args;

	va_start(args, request);
	argument = va_arg(args, void *);
	va_end(args);
	if (request == RDMA_VERBS_IOCTL && argument)
		substitute_device_fd(argument);
	return NEXT(ioctl, dlsym(RTLD_NEXT, "ioctl"))(fd, request, argument);
}
