// SPDX-License-Identifier: GPL-2.0
/* Many requests: from threads that share the client's QP, and in loops for the benchmark. */
#include <err.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "consumer.h"
#include "single_step.h"

#define THREADS 3
#define CALLS 4

static struct racer {
	struct session *session;
	pthread_t thread;
	long count;
	long completed;		/* under @polling */
} racers[THREADS];
static pthread_mutex_t polling = PTHREAD_MUTEX_INITIALIZER;
static long disorders;

int write_number(struct session *session, uint64_t wr_id, int slot, uint64_t number)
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

static volatile struct cost {
	long instructions;
	long heavy;		/* with a lock prefix, or system calls */
} cost;

static void count_step(int number, siginfo_t *info, void *context)
{
	const uint8_t *next = (uint8_t *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];

	cost.instructions++;
	cost.heavy += next[0] == 0xf0 || (next[0] == 0x0f && next[1] == 0x05);
}

/* Return: false if a poll has not found what it should, yet. */
static bool call_once(struct session *session, char verb)
{
	struct end *server = &session->ends[SERVER];
	struct ibv_recv_wr wr = {}, *bad;
	struct ibv_wc wc;

	if (verb == 's')
		write_number(session, 0, 0, 0);
	else if (verb == 'r' && server->srq)
		ibv_post_srq_recv(server->srq, &wr, &bad);
	else if (verb == 'r')
		ibv_post_recv(server->qp, &wr, &bad);
	else
		return poll_some(session, session->ends[CLIENT].cq, 1, &wc) == (verb == 'p');
	return true;
}

static void *do_nothing(void *unused)
{
	return NULL;
}

/*
 * Prints the least that a call costs: the first also binds symbols. @verb is send,
 * recv, poll (which finds a completion each time) or idle (which finds none).
 */
void spin(struct session *session, const char *verb)
{
	struct sigaction action = { .sa_sigaction = count_step, .sa_flags = SA_SIGINFO };
	struct cost least = { LONG_MAX };
	pthread_t thread;
	bool counts;
	int i;

	/* glibc's write(), which is rxe's doorbell, is longer once a process has had threads. */
	pthread_create(&thread, NULL, do_nothing, NULL);
	pthread_join(thread, NULL);
	sigaction(SIGTRAP, &action, NULL);
	for (i = 0; i < CALLS; i += counts) {
		cost = (struct cost){};
		toggle_stepping();
		counts = call_once(session, *verb);
		toggle_stepping();
		if (counts && cost.instructions < least.instructions)
			least = cost;
	}
	printf("%ld %ld", least.instructions, least.heavy);
}
