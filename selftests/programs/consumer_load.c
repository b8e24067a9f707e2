// SPDX-License-Identifier: GPL-2.0
/* Many requests: from threads that share the client's QP, and in loops for the benchmark. */
#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "consumer.h"

#define THREADS 3

static struct racer {
	struct session *session;
	pthread_t thread;
	long count;
	long completed;		/* under @polling */
} racers[THREADS];
static pthread_mutex_t polling = PTHREAD_MUTEX_INITIALIZER;
static long disorders;

static int write_number(struct session *session, uint64_t wr_id, int slot, uint64_t number)
{
	struct end *server = &session->ends[SERVER];
	struct ibv_sge sge = { (uintptr_t)&number, sizeof(number) };
	struct ibv_send_wr *bad, wr = {
		.wr_id = wr_id, .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE,
		.wr.rdma = { (uintptr_t)server->memory + slot * SLOT_SIZE, server->mr->rkey },
	};

	return post_chain(session, &session->ends[CLIENT], &wr, &bad);
}

/* Return: how many of @racer's requests have completed. */
static long collect(struct racer *racer)
{
	struct ibv_wc wc;
	long completed;

	pthread_mutex_lock(&polling);
	while (poll_some(racer->session, racer->session->ends[CLIENT].cq, 1, &wc))
		disorders += wc.status ||
			     (long)wc.wr_id / THREADS != racers[wc.wr_id % THREADS].completed++;
	completed = racer->completed;
	pthread_mutex_unlock(&polling);
	return completed;
}

/* Beside the shared QP, each comes and goes with QPs of its own. */
static void churn(struct end *end)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = end->cq, .recv_cq = end->cq, .qp_type = IBV_QPT_RC, .cap = { 1, 1, 1, 1 }
	};
	struct ibv_qp *qp = ibv_create_qp(end->pd, &attr);

	if (!qp || ibv_destroy_qp(qp))
		err(1, "a QP of a thread's own");
}

static void *run_racer(void *argument)
{
	struct racer *racer = argument;
	long index = racer - racers, sent = 0, completed;

	while ((completed = collect(racer)) < racer->count) {
		if (sent == racer->count || sent - completed >= DEPTH / THREADS) {
			usleep(200);
			continue;
		}
		if (write_number(racer->session, sent * THREADS + index, index, sent + 1))
			err(1, "post");
		if (++sent % 16 == 0)
			churn(&racer->session->ends[CLIENT]);
	}
	return NULL;
}

/* Prints the completions that failed or came out of order, and what each thread wrote last. */
void race(struct session *session, int count)
{
	int i;

	for (i = 0; i < THREADS; i++)
		racers[i] = (struct racer){ .session = session, .count = count };
	for (i = 0; i < THREADS; i++)
		pthread_create(&racers[i].thread, NULL, run_racer, &racers[i]);
	for (i = 0; i < THREADS; i++)
		pthread_join(racers[i].thread, NULL);
	printf("%ld", disorders);
	for (i = 0; i < THREADS; i++)
		printf(" %lu", *(uint64_t *)(session->ends[SERVER].memory + i * SLOT_SIZE));
}

/* The benchmark counts the instructions inside these, so they must stay functions. */
static __attribute__((noipa)) void measure_send(struct session *session)
{
	write_number(session, 0, 0, 0);
}

static __attribute__((noipa)) void measure_recv(struct end *end)
{
	struct ibv_recv_wr wr = {}, *bad;

	if (end->srq)
		ibv_post_srq_recv(end->srq, &wr, &bad);
	else
		ibv_post_recv(end->qp, &wr, &bad);
}

static __attribute__((noipa)) int measure_poll(struct session *session)
{
	struct ibv_wc wc;

	return poll_some(session, session->ends[CLIENT].cq, 1, &wc);
}

/* @verb is send, recv, poll (which finds a completion each time) or idle. DEPTH times at most. */
void spin(struct session *session, const char *verb, int count)
{
	int i;

	for (i = 0; i < count; i++)
		if (!strcmp(verb, "send"))
			measure_send(session);
		else if (!strcmp(verb, "recv"))
			measure_recv(&session->ends[SERVER]);
		else if (measure_poll(session) != !strcmp(verb, "poll"))
			errx(1, "the CQ is not as expected");
}
