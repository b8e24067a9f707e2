// SPDX-License-Identifier: GPL-2.0
/*
 * post_rate ns|steps|kill VERB THREADS POSTS
 *
 * Each thread posts to a QP or an SRQ of its own, on the device of null_verbs.c. The program prints
 * how many posts failed, and the mean cost of a post in the slowest thread. That is in nanoseconds,
 * or in instructions, counted by single steps; the least cost of a post then follows. With "kill",
 * the program ends itself with SIGKILL.
 */
#include <err.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/clock.h"
#include "single_step.h"

#define CHAIN 16
/* The first posts to a queue set things up, and are not measured. */
#define WARM_UP 2
#define THREADS_MAX 64

struct poster {
	pthread_t thread;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_srq *srq;
	long failures;
	u64 cost;
	u64 least;
};

static char data[8];
static struct ibv_sge sge = { (uintptr_t)data, sizeof(data) };
static struct ibv_send_wr sends[CHAIN];
static struct ibv_recv_wr receive = { .sg_list = &sge, .num_sge = 1 };

static int post_send(struct poster *poster)
{
	struct ibv_send_wr *bad;

	return ibv_post_send(poster->qp, &sends[CHAIN - 1], &bad);
}

/* Only the last of its requests is signalled. */
static int post_chain(struct poster *poster)
{
	struct ibv_send_wr *bad;

	return ibv_post_send(poster->qp, sends, &bad);
}

static int post_and_poll(struct poster *poster)
{
	struct ibv_wc wc;

	return post_send(poster) ?: ibv_poll_cq(poster->cq, 1, &wc) != 1;
}

static int post_recv(struct poster *poster)
{
	struct ibv_recv_wr *bad;

	return ibv_post_recv(poster->qp, &receive, &bad);
}

static int post_srq_recv(struct poster *poster)
{
	struct ibv_recv_wr *bad;

	return ibv_post_srq_recv(poster->srq, &receive, &bad);
}

static __always_inline int post_batch_of(struct poster *poster, int count, bool is_inline)
{
	struct ibv_qp_ex *qp = (struct ibv_qp_ex *)poster->qp;

	ibv_wr_start(qp);
	while (count--) {
		qp->wr_flags = count ? 0 : IBV_SEND_SIGNALED;
		ibv_wr_rdma_write(qp, 0, 0);
		if (is_inline)
			ibv_wr_set_inline_data(qp, data, sizeof(data));
		else
			ibv_wr_set_sge(qp, sge.lkey, sge.addr, sge.length);
	}
	return ibv_wr_complete(qp);
}

static int post_batch(struct poster *poster)
{
	return post_batch_of(poster, 1, false);
}

static int post_inline_batch(struct poster *poster)
{
	return post_batch_of(poster, 1, true);
}

static int post_long_batch(struct poster *poster)
{
	return post_batch_of(poster, CHAIN, false);
}

static const struct verb {
	const char *name;
	int (*post)(struct poster *poster);
} verbs[] = {
	{ "send", post_send }, { "chain", post_chain }, { "send_and_poll", post_and_poll },
	{ "recv", post_recv }, { "srq_recv", post_srq_recv }, { "batch", post_batch },
	{ "inline_batch", post_inline_batch }, { "long_batch", post_long_batch },
}, *verb;

static pthread_barrier_t ready;
static __thread volatile u64 steps;
static bool stepping;
static long posts;

static void count_step(int number)
{
	steps++;
}

static void time_posts(struct poster *poster)
{
	u64 began = monotonic_ns();
	long failures = 0, i;

	for (i = WARM_UP; i < posts; i++)
		failures += !!verb->post(poster);
	poster->cost = monotonic_ns() - began;
	poster->failures += failures;
}

static void step_posts(struct poster *poster)
{
	long i;

	for (i = WARM_UP; i < posts; i++) {
		steps = 0;
		toggle_stepping();
		poster->failures += !!verb->post(poster);
		toggle_stepping();
		poster->cost += steps;
		poster->least = poster->least ? min(poster->least, steps) : steps;
	}
}

static void *run_poster(void *argument)
{
	struct poster *poster = argument;
	int i;

	for (i = 0; i < WARM_UP; i++)
		poster->failures += !!verb->post(poster);
	pthread_barrier_wait(&ready);
	if (stepping)
		step_posts(poster);
	else
		time_posts(poster);
	return NULL;
}

static void create_queues(struct poster *poster, struct ibv_pd *pd)
{
	struct ibv_qp_init_attr_ex init = {
		.qp_type = IBV_QPT_RC, .cap = { 1024, 1024, 1, 1, sizeof(data) },
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pd, .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE,
	};
	struct ibv_qp_attr attr = {};

	poster->cq = ibv_create_cq(pd->context, 1024, NULL, NULL, 0);
	init.send_cq = poster->cq;
	init.recv_cq = poster->cq;
	poster->qp = ibv_create_qp_ex(pd->context, &init);
	poster->srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1024, 1 } });
	if (!poster->qp || !poster->srq)
		err(1, "cannot create the queues");
	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		if (ibv_modify_qp(poster->qp, &attr, IBV_QP_STATE))
			err(1, "cannot connect the QP");
}

/* The threads take the allowed CPUs in turn. */
static void start_poster(struct poster *poster, int index)
{
	cpu_set_t allowed, one;
	pthread_attr_t attr;
	int cpu = -1;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (index %= CPU_COUNT(&allowed); index >= 0; index -= !!CPU_ISSET(cpu, &allowed))
		cpu++;
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	pthread_attr_init(&attr);
	pthread_attr_setaffinity_np(&attr, sizeof(one), &one);
	if (pthread_create(&poster->thread, &attr, run_poster, poster))
		errx(1, "cannot start a thread");
	pthread_attr_destroy(&attr);
}

int main(int argc, char **argv)
{
	static struct poster posters[THREADS_MAX];
	int threads = argc == 5 ? atoi(argv[3]) : 0, i;
	struct ibv_pd *pd;
	long failures = 0;
	u64 cost = 0;

	for (i = 0; threads && i < (int)ARRAY_SIZE(verbs); i++)
		if (!strcmp(argv[2], verbs[i].name))
			verb = &verbs[i];
	posts = verb ? atol(argv[4]) : 0;
	if (posts <= WARM_UP || threads < 1 || threads > THREADS_MAX)
		errx(2, "usage: post_rate ns|steps|kill VERB THREADS POSTS");
	stepping = !strcmp(argv[1], "steps");
	signal(SIGTRAP, count_step);
	for (i = 0; i < CHAIN; i++)
		sends[i] = (struct ibv_send_wr){ i, &sends[i + 1], &sge, 1, IBV_WR_RDMA_WRITE };
	sends[CHAIN - 1].next = NULL;
	sends[CHAIN - 1].send_flags = IBV_SEND_SIGNALED;

	pd = ibv_alloc_pd(ibv_open_device(*ibv_get_device_list(NULL)));
	pthread_barrier_init(&ready, NULL, threads);
	for (i = 0; i < threads; i++)
		create_queues(&posters[i], pd);
	for (i = 0; i < threads; i++)
		start_poster(&posters[i], i);
	for (i = 0; i < threads; i++) {
		pthread_join(posters[i].thread, NULL);
		failures += posters[i].failures;
		cost = max(cost, posters[i].cost);
	}
	printf("%ld %.1f %llu\n", failures, (double)cost / (posts - WARM_UP), posters->least);
	fflush(stdout);
	return strcmp(argv[1], "kill") ? 0 : raise(SIGKILL);
}
