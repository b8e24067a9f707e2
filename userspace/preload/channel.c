// SPDX-License-Identifier: GPL-2.0
/* Completion channels. The device raises no event for a completion that the engine has made. */
#include <sys/eventfd.h>

#include "library.h"

struct channel {
	struct cq_list notified;	/* These CQs each have an injected event. */
	atomic_uint notified_count;	/* It spares the device's own events the lock. */
	struct wakeup wakeup;
	struct ibv_comp_channel device;	/* libibverbs gets this twin, with the device's own fd. */
};

/* This guards the channels' lists, and cq->notified. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct ibv_comp_channel *ibv = REAL(ibv_create_comp_channel, context)(context);
	struct channel *channel;
	bool tracked;

	if (!ibv || !context_of(context))
		return ibv;
	channel = calloc(1, sizeof(*channel));
	pthread_mutex_lock(&control_lock);
	tracked = channel && map_put(&objects, (uintptr_t)ibv, channel) &&
		  wakeup_open(&channel->wakeup, &ibv->fd);
	if (tracked) {
		TAILQ_INIT(&channel->notified);
		channel->device = (struct ibv_comp_channel){ context, channel->wakeup.device_fd };
	} else {
		map_remove(&objects, (uintptr_t)ibv, channel);
	}
	pthread_mutex_unlock(&control_lock);
	if (tracked)
		return ibv;
	/* An application that slept on the device's own descriptor could wait for ever. */
	free(channel);
	REAL(ibv_destroy_comp_channel, ibv->context)(ibv);
	errno = channel ? EMFILE : ENOMEM;
	return NULL;
}

EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *ibv)
{
	struct channel *channel = find(ibv);

	/* libibverbs refuses while a CQ uses the channel. */
	if (channel && !ibv->refcnt) {
		pthread_mutex_lock(&control_lock);
		map_remove(&objects, (uintptr_t)ibv, channel);
		wakeup_close(&channel->wakeup, &ibv->fd);
		pthread_mutex_unlock(&control_lock);
		free(channel);
	}
	return REAL(ibv_destroy_comp_channel, ibv->context)(ibv);
}

/*
 * Return: the channel to create a CQ with. On older kernels, libibverbs passes its descriptor in a
 * write(), which wakeup.c does not see.
 */
struct ibv_comp_channel *channel_lend(struct ibv_comp_channel *ibv)
{
	struct channel *channel = ibv ? find(ibv) : NULL;

	return channel ? &channel->device : ibv;
}

/* Gives the new @cq, which may be NULL, the channel that the application has asked for. */
void channel_reclaim(struct ibv_cq *cq, struct ibv_comp_channel *ibv)
{
	if (!cq || cq->channel == ibv)
		return;
	pthread_mutex_lock(&cq->context->mutex);
	cq->channel->refcnt--;
	cq->channel = ibv;
	ibv->refcnt++;
	pthread_mutex_unlock(&cq->context->mutex);
}

int req_notify_cq(struct ibv_cq *ibv, int solicited_only)
{
	struct cq *cq = find(ibv);

	if (cq)
		cq->armed = true;
	/* mlx5 raises an event at once for an unpolled completion, and UCX relies on that. */
	if (cq && cq->completing)
		channel_notify(cq);
	return provider_ops(ibv->context)->req_notify_cq(ibv, solicited_only);
}

/* The device's CQ stays armed, so it may later raise an event that the application did not need. */
void channel_notify(struct cq *cq)
{
	struct channel *channel = cq && cq->ibv->channel ? find(cq->ibv->channel) : NULL;

	if (!channel || !atomic_exchange(&cq->armed, false))
		return;
	pthread_mutex_lock(&lock);
	if (!cq->notified) {
		TAILQ_INSERT_TAIL(&channel->notified, cq, notified_node);
		channel->notified_count++;
		eventfd_write(channel->wakeup.injected_fd, 1);
	}
	cq->notified = true;
	pthread_mutex_unlock(&lock);
}

static void take_event(struct channel *channel, struct cq *cq)
{
	eventfd_t one;

	TAILQ_REMOVE(&channel->notified, cq, notified_node);
	channel->notified_count--;
	cq->notified = false;
	eventfd_read(channel->wakeup.injected_fd, &one);
}

/* The CQ is being destroyed, which drops its unread event. */
void channel_withdraw(struct cq *cq)
{
	pthread_mutex_lock(&lock);
	if (cq->notified)
		take_event(find(cq->ibv->channel), cq);
	pthread_mutex_unlock(&lock);
}

void channels_after_fork(void)
{
	pthread_mutex_init(&lock, NULL);
}

/* Return: the CQ that had an injected event, or NULL. */
static struct ibv_cq *read_injected(struct channel *channel)
{
	struct ibv_cq *ibv = NULL;
	int cancel;

	/* Applications cancel this thread, which must not die while it holds a lock. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	pthread_mutex_lock(&lock);
	if (!TAILQ_EMPTY(&channel->notified)) {
		ibv = TAILQ_FIRST(&channel->notified)->ibv;
		take_event(channel, TAILQ_FIRST(&channel->notified));
		/* Destroying the CQ waits until this count equals the kernel's count of events. */
		pthread_mutex_lock(&ibv->mutex);
		ibv->comp_events_completed--;
		pthread_mutex_unlock(&ibv->mutex);
	}
	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(cancel, NULL);
	return ibv;
}

static int read_device(struct channel *channel, struct ibv_cq **cq_ibv, void **cq_context)
{
	struct ibv_comp_channel *device = &channel->device;
	int result = REAL(ibv_get_cq_event, device->context)(device, cq_ibv, cq_context);
	struct cq *cq = result ? NULL : find(*cq_ibv);

	if (cq)
		cq->armed = false;
	return result;
}

EXPORT int ibv_get_cq_event(struct ibv_comp_channel *ibv, struct ibv_cq **cq, void **cq_context)
{
	struct channel *channel = find(ibv);

	if (!channel)
		return REAL(ibv_get_cq_event, ibv->context)(ibv, cq, cq_context);
	for (;;) {
		struct ibv_cq *injected = channel->notified_count ? read_injected(channel) : NULL;

		if (injected) {
			*cq = injected;
			*cq_context = injected->cq_context;
			return 0;
		}
		if (!read_device(channel, cq, cq_context))
			return 0;
		if (errno != EAGAIN || !wakeup_wait(channel->wakeup.epoll_fd))
			return -1;
		/* An application may destroy the channel while this thread is waiting. */
		if (find(ibv) != channel) {
			errno = EIO;
			return -1;
		}
	}
}
