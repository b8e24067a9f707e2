// SPDX-License-Identifier: GPL-2.0
/*
 * --peer and --listen. Each trial is one TCP connection. It starts with a greeting, from which the
 * listener chooses its link, and then belongs to the two probes. The listener arms no rule.
 */
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include "check.h"
#include "util/address.h"

/* The number changes with every change to the greeting or to what the probes exchange. */
#define MAGIC "rdmafault check 1\n"
#define SOCKET_WAIT_S 10

enum purpose { PURPOSE_HELLO, PURPOSE_TRIAL, PURPOSE_GOODBYE };
enum answer { ANSWER_YES = 'y', ANSWER_NO_LINK = 'n' };

struct greeting {
	char magic[sizeof(MAGIC)];
	u8 purpose;
	u8 transport;
	u8 is_roce_v1;
	u8 gid[sizeof(struct rf_addr)];
	char link[PROBE_NAME_MAX + 8];
};

/* The send timeout also limits connect(). A probe has its own deadline, and needs neither. */
static void limit_waits(int fd, time_t seconds)
{
	struct timeval limit = { seconds };

	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
}

/* Return: the connection, or -1 with errno set. */
static int greet(const struct sockaddr_storage *address, const struct greeting *greeting,
		 char *answer)
{
	int fd = socket(address->ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0), err;

	if (fd < 0)
		return -1;
	limit_waits(fd, SOCKET_WAIT_S);
	errno = EPROTO;
	if (!connect(fd, (const struct sockaddr *)address, sizeof(*address)) &&
	    send(fd, greeting, sizeof(*greeting), MSG_NOSIGNAL) == sizeof(*greeting) &&
	    recv(fd, answer, 1, 0) == 1 && (*answer == ANSWER_YES || *answer == ANSWER_NO_LINK))
		return fd;
	err = errno == EINPROGRESS || errno == EAGAIN ? ETIMEDOUT : errno;
	close(fd);
	errno = err;
	return -1;
}

static bool tell(const struct peer *peer, enum purpose purpose)
{
	char answer;
	int fd = greet(&peer->address, &(struct greeting){ MAGIC, purpose }, &answer);

	return fd >= 0 && !close(fd);
}

/* This finds the address of the host on which the listener answers, or exits. */
void peer_reach(struct peer *peer)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *list, *each;
	int err = getaddrinfo(peer->host, temp_format("%llu", peer->port), &hints, &list);

	if (err)
		die(STATUS_REFUSED, "cannot find the host '%s': %s", peer->host, gai_strerror(err));
	for (each = list; each; each = each->ai_next) {
		memcpy(&peer->address, each->ai_addr, each->ai_addrlen);
		address_to_ip(each->ai_addr, &peer->ip);
		if (tell(peer, PURPOSE_HELLO))
			break;
	}
	if (!each && (errno == EPROTO || errno == ECONNRESET))
		die(STATUS_REFUSED, "port %llu of %s is not this version's 'rdmafault check --listen', or that is serving another host",
		    peer->port, peer->host);
	if (!each)
		die(STATUS_REFUSED, "cannot reach port %llu of %s: %s; run 'rdmafault check --listen' there first",
		    peer->port, peer->host, strerror(errno));
	freeaddrinfo(list);
}

/* Return: a socket that leads to a far end, or -1 with @refusal set to a constant. */
int peer_connect(const struct peer *peer, const struct place *near, const char **refusal)
{
	struct greeting greeting = {
		MAGIC, PURPOSE_TRIAL, near->link->transport, near->gid->is_roce_v1
	};
	char answer;
	int fd;

	memcpy(greeting.gid, &near->gid->addr, sizeof(greeting.gid));
	snprintf(greeting.link, sizeof(greeting.link), "%s", near->link->name);
	fd = greet(&peer->address, &greeting, &answer);
	if (fd < 0) {
		*refusal = "the peer no longer answers";
	} else if (answer == ANSWER_NO_LINK) {
		*refusal = "the peer has no active link with this transport and this kind of GID";
		close(fd);
		return -1;
	}
	limit_waits(fd, 0);
	return fd;
}

void peer_release(const struct peer *peer)
{
	tell(peer, PURPOSE_GOODBYE);
}

/* An IPv6 socket takes IPv4 too, but the kernel may have been booted without IPv6. */
static int open_listener(u16 port)
{
	struct sockaddr_in6 v6 = { AF_INET6, htons(port) };
	struct sockaddr_in v4 = { AF_INET, htons(port) };
	int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	bool is_v6 = true;

	if (fd < 0) {
		is_v6 = false;
		fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	} else {
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
	}
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (bind(fd, is_v6 ? (void *)&v6 : (void *)&v4, is_v6 ? sizeof(v6) : sizeof(v4)) ||
	    listen(fd, 4))
		die(STATUS_REFUSED, "cannot listen on port %u: %s", port, strerror(errno));
	return fd;
}

struct listener {
	const struct links *links;
	struct rf_addr client;	/* We serve only the first host that greets us. */
	struct probe far;	/* There is at most one, and the next greeting ends it. */
	u64 trials;
	bool done;
};

/* The client cannot see why our end failed, so it is said here. */
static void end_far(struct listener *listener)
{
	struct probe *far = &listener->far;
	int crash;

	if (!far->pid)
		return;
	crash = probe_end(far);
	if (crash)
		warning("the probe crashed with signal %d in %s", crash, far->job->result.call);
	else if (far->job->result.error && *far->job->result.call)
		warning("on %s, %s", far->job->port.device,
			describe_failed_call(&far->job->result));
	probe_free(far);
}

static struct place choose_place(const struct links *links, struct greeting *greeting)
{
	struct link link = { .name = greeting->link, .transport = greeting->transport };
	struct gid gid = { .is_roce_v1 = greeting->is_roce_v1 };

	greeting->link[sizeof(greeting->link) - 1] = '\0';
	memcpy(&gid.addr, greeting->gid, sizeof(gid.addr));
	return place_for_peer(links, &(struct place){ &link, &gid }, NULL);
}

static void serve(struct listener *listener, int fd, const struct rf_addr *from)
{
	struct greeting greeting;
	struct place place = {};
	char answer = ANSWER_YES;

	limit_waits(fd, SOCKET_WAIT_S / 2);
	if ((rf_addr_is_set(&listener->client) && !rf_addr_equal(from, &listener->client)) ||
	    recv(fd, &greeting, sizeof(greeting), MSG_WAITALL) != sizeof(greeting) ||
	    memcmp(greeting.magic, MAGIC, sizeof(MAGIC)) != 0)
		return;
	listener->client = *from;
	listener->done = greeting.purpose == PURPOSE_GOODBYE;
	end_far(listener);
	if (greeting.purpose == PURPOSE_TRIAL) {
		place = choose_place(listener->links, &greeting);
		answer = place.link ? ANSWER_YES : ANSWER_NO_LINK;
	}
	if (send(fd, &answer, 1, MSG_NOSIGNAL) != 1 || !place.link)
		return;
	limit_waits(fd, 0);
	probe_prepare(&listener->far, &place, NULL);
	probe_start(&listener->far, fcntl(fd, F_DUPFD_CLOEXEC, 0));
	listener->trials++;
}

/* Return: the number of trials, once the client has finished. This exits if the time runs out. */
u64 peer_listen(const struct links *links, u16 port, u64 duration_ns)
{
	struct pollfd waiting = { open_listener(port), POLLIN };
	u64 deadline = monotonic_ns() + duration_ns, now;
	struct listener listener = { links };

	warning("listening on port %u for at most %llus; on the other host, run 'rdmafault check --peer HOST'",
		port, duration_ns / NSEC_PER_SEC);
	while (!listener.done && (now = monotonic_ns()) < deadline) {
		struct timespec left = timespec_of(deadline - now);
		struct sockaddr_storage address;
		socklen_t size = sizeof(address);
		struct rf_addr from;
		int fd;

		ppoll(&waiting, 1, &left, NULL);
		fd = accept4(waiting.fd, (struct sockaddr *)&address, &size, SOCK_CLOEXEC);
		if (fd < 0)
			continue;
		if (address_to_ip((struct sockaddr *)&address, &from))
			serve(&listener, fd, &from);
		close(fd);
	}
	end_far(&listener);
	if (!listener.done)
		die(STATUS_REFUSED, "%s within the time that --timeout allows",
		    rf_addr_is_set(&listener.client) ? "the other host did not finish" :
						       "no host connected");
	return listener.trials;
}
