// SPDX-License-Identifier: GPL-2.0
/*
 * Applications sleep on a context's async_fd and on a completion channel's fd, which only the
 * kernel can wake. So they get an epoll descriptor in place of each. It is readable when the
 * device's descriptor is, or when an eventfd counts events that we have injected.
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

/* The key is the epoll descriptor plus one. It is changed under control_lock. */
static struct map wakeups;

static bool epoll_add(int epoll, int fd)
{
	return !epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN });
}

/*
 * Replaces the device's descriptor in @fd. The caller holds control_lock.
 * Return: false if the process has no descriptors to spare.
 */
bool wakeup_open(struct wakeup *wakeup, int *fd)
{
	int ours = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
	int both = epoll_create1(EPOLL_CLOEXEC);

	if (!epoll_add(both, ours) || !epoll_add(both, *fd) ||
	    !map_put(&wakeups, both + 1, wakeup)) {
		close(ours);
		close(both);
		return false;
	}
	fcntl(*fd, F_SETFL, O_NONBLOCK);
	*wakeup = (struct wakeup){ both, *fd, ours };
	*fd = both;
	return true;
}

/* Puts the device's descriptor back into @fd. The caller holds control_lock. */
void wakeup_close(struct wakeup *wakeup, int *fd)
{
	if (wakeup->device_fd < 0)
		return;
	map_remove(&wakeups, wakeup->epoll_fd + 1, wakeup);
	*fd = wakeup->device_fd;
	close(wakeup->epoll_fd);
	if (wakeup->injected_fd >= 0)
		close(wakeup->injected_fd);
}

/* These come from an instruction, so they never interrupt a system call. */
#define CRASH_SIGNALS (BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGFPE) | BIT(SIGILL) | BIT(SIGABRT) | \
		       BIT(SIGTRAP) | BIT(SIGSYS))

/* A one-shot handler has been removed by now, but its flags remain. */
static bool interrupts_reads(int number)
{
	struct sigaction action;

	return !sigaction(number, NULL, &action) && !(action.sa_flags & SA_RESTART) &&
	       action.sa_handler != SIG_IGN &&
	       (action.sa_handler != SIG_DFL || action.sa_flags & SA_RESETHAND);
}

/*
 * We wait in poll() where libibverbs would read(), and only read() restarts under SA_RESTART. We do
 * not learn which signal came, so the wait goes on only if any that may have come would restart.
 */
static bool signals_restart_reads(void)
{
	sigset_t blocked;
	bool restarts = true;
	int number;

	if (errno != EINTR)
		return false;
	pthread_sigmask(SIG_BLOCK, NULL, &blocked);
	for (number = 1; restarts && number <= SIGRTMAX; number++)
		restarts = (number <= SIGSYS && BIT(number) & CRASH_SIGNALS) ||
			   sigismember(&blocked, number) || !interrupts_reads(number);
	errno = EINTR;
	return restarts;
}

/* Return: false, with errno set, where a read() that found nothing would fail and not wait. */
bool wakeup_wait(int epoll_fd)
{
	if (fcntl(epoll_fd, F_GETFL) & O_NONBLOCK) {
		errno = EAGAIN;
		return false;
	}
	return poll(&(struct pollfd){ epoll_fd, POLLIN }, 1, -1) >= 0 || signals_restart_reads();
}

/* These are the attributes in which a command names a descriptor for its object's events. */
static const struct {
	u16 object, method, attr;
} fd_attrs[] = {
	{ UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE, UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL },
	{ UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE, UVERBS_ATTR_CREATE_CQ_EVENT_FD },
	{ UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE, UVERBS_ATTR_CREATE_QP_EVENT_FD },
	{ UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_CREATE, UVERBS_ATTR_CREATE_SRQ_EVENT_FD },
	{ UVERBS_OBJECT_WQ, UVERBS_METHOD_WQ_CREATE, UVERBS_ATTR_CREATE_WQ_EVENT_FD },
};

static void substitute_device_fd(struct ib_uverbs_ioctl_hdr *command, u16 attr_id)
{
	int i;

	for (i = 0; i < command->num_attrs; i++) {
		struct ib_uverbs_attr *attr = &command->attrs[i];
		const struct wakeup *wakeup;

		wakeup = attr->attr_id == attr_id && attr->data_s64 >= 0 ?
			 map_get(&wakeups, attr->data + 1) : NULL;
		if (wakeup)
			attr->data = wakeup->device_fd;
	}
}

static void substitute_device_fds(struct ib_uverbs_ioctl_hdr *command)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(fd_attrs); i++)
		if (command->object_id == fd_attrs[i].object &&
		    command->method_id == fd_attrs[i].method)
			substitute_device_fd(command, fd_attrs[i].attr);
}

/*
 * libibverbs passes these descriptors to the kernel with new objects, even inside providers' own
 * calls such as mlx5dv_create_qp(). They all come here, where the device's descriptor is put back.
 */
EXPORT int ioctl(int fd, unsigned long request, ...)
{
	void *argument;
	va_list args;

	va_start(args, request);
	argument = va_arg(args, void *);
	va_end(args);
	if (request == RDMA_VERBS_IOCTL && argument)
		substitute_device_fds(argument);
	return NEXT(ioctl, real_dlvsym(RTLD_NEXT, "ioctl", NULL))(fd, request, argument);
}
