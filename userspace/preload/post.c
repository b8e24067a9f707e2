// SPDX-License-Identifier: GPL-2.0
/*
 * The post verbs of a QP. The engine chooses which work requests are held. The others go to the
 * provider with no lock of ours held, as they cannot overtake a held request: the engine takes
 * every request for as long as it holds one.
 */
#include "post.h"

/* This stands in a shortcut for the kinds of request that no rule matches. It is never written. */
static struct binding no_rule = { .armed_changes = RF_NEVER };

/* Return: the shortcut for a kind of request, or NULL if it can have none. */
static struct binding *only_binding(const struct qp *qp, u8 post)
{
	struct binding *only = &no_rule;
	struct rf_binding *binding;

	rf_for_each_binding(binding, qp->bindings.first) {
		if (binding->posts.never & BIT(post))
			continue;
		if (only != &no_rule || !(binding->posts.always & BIT(post)))
			return NULL;
		only = container_of(binding, struct binding, engine);
	}
	return only;
}

/* The engine has just passed a post to the queue, so it would pass the next if the rules do. */
static SLOW_PATH void open_shortcuts(struct qp *qp, enum rdmafault_dir dir)
{
	u8 post;

	if (qp->vqp.hides_flushes)
		return;
	for (post = 0; post < RF_POST_OTHER; post++)
		if (dir == (post == RDMAFAULT_POST_RECV ? RX : TX))
			qp->shortcuts.of[post] = only_binding(qp, post);
	qp->shortcuts.opened[dir] = true;
}

/* Counts all of a chain's matches at once. Return: false, with nothing changed, if it cannot. */
static __always_inline bool chain_takes_shortcut(struct qp *qp, const void *chain,
						 enum rdmafault_dir dir, u64 now)
{
	struct binding *only = &no_rule, *binding;
	struct rf_wr_head head;
	const void *wr;
	u32 matches = 0;

	for (wr = chain; wr; wr = head.next) {
		head = rf_side_wr_head(wr, dir);
		binding = qp->shortcuts.of[head.post];
		if (binding == &no_rule)
			continue;
		if (!binding || (matches++ && binding != only))
			return false;
		only = binding;
	}
	if (!binding_pass(only, matches, now))
		return false;
	for (wr = chain; wr; wr = head.next) {
		head = rf_side_wr_head(wr, dir);
		qp_count_shortcut(qp, wr, dir, head.post, now);
	}
	return true;
}

static __always_inline void count_posts(struct qp *qp, const void *wr, enum rdmafault_dir dir,
					int step, u64 now)
{
	struct rf_wr_head head;

	for (; wr; wr = head.next) {
		head = rf_side_wr_head(wr, dir);
		qp_count_post(qp, dir, head.post, head.signalled, step);
	}
	if (dir == TX && step > 0)
		qp_await_sends(qp, now);
}

static void count_error(struct qp *qp, const void *wr, enum rdmafault_dir dir, int err)
{
	count_posts(qp, wr, dir, -1, 0);
	if (!rf_vqp_outstanding(&qp->vqp))
		rf_progress_await(&qp->record->progress, RF_PATH_SENDS, 0);
	rf_count_post_error(&qp->record->counts.account, abs(err), realtime_ns());
}

/* The requests from @wr on were counted, but were not posted after all. Return: @err. */
int qp_post_failed(struct qp *qp, const void *wr, enum rdmafault_dir dir, int err)
{
	qp_lock(qp);
	count_error(qp, wr, dir, err);
	qp_unlock(qp);
	report_before(FIRST_FAILED_VERB);
	return err;
}

static SLOW_PATH int try_rules(struct qp *qp, const void **wr, enum rdmafault_dir dir,
			       bool all_or_none, u64 now)
{
	u32 earlier = qp->vqp.posted[dir];
	int result;

	qp_close_shortcuts(qp);
	count_posts(qp, *wr, dir, 1, now);
	result = rf_vqp_post(&qp->vqp, wr, dir, earlier, all_or_none, now);
	if (result < 0)
		count_error(qp, *wr, dir, result);
	return result;
}

static __always_inline bool engine_passes(struct qp *qp, const void *wr, enum rdmafault_dir dir,
					  u64 now)
{
	if (!rf_vqp_pass_post(&qp->vqp, wr, dir, now))
		return false;
	count_posts(qp, wr, dir, 1, now);
	if (unlikely(!qp->shortcuts.opened[dir]))
		open_shortcuts(qp, dir);
	return true;
}

static __always_inline int offer(struct qp *qp, const void **wr, enum rdmafault_dir dir,
				 bool all_or_none)
{
	int result = RF_VQP_PASS;
	u64 now;

	if (dir == TX && unlikely(qp->retries_unchecked))
		qp_refresh_retries(qp);
	lock_take(&qp->lock);
	now = bindings_now(&qp->bindings);
	if (!chain_takes_shortcut(qp, *wr, dir, now) && !engine_passes(qp, *wr, dir, now))
		result = try_rules(qp, wr, dir, all_or_none, now ?: monotonic_ns());
	qp_unlock(qp);
	return result;
}

/*
 * Counts a chain, and offers it to the engine. The arguments and the result are those of
 * rf_vqp_post(). Unless the result is RF_VQP_PASS, qp_post_taken() must follow.
 */
int qp_offer(struct qp *qp, const void **wr, enum rdmafault_dir dir, bool all_or_none)
{
	return dir == TX ? offer(qp, wr, TX, all_or_none) : offer(qp, wr, RX, all_or_none);
}

/* The engine has taken or refused requests, with @result. Return: the result of the verb. */
int qp_post_taken(struct qp *qp, enum rdmafault_dir dir, int result)
{
	int cancel = posting_begin(&qp->posting[dir]);

	qp_release(qp, dir);
	posting_end(&qp->posting[dir], cancel);
	if (result)
		report_before(FIRST_FAILED_VERB);
	return -result;
}

static SLOW_PATH int fail_at(void *wr, void **bad, int err)
{
	if (bad)
		*bad = wr;
	if (err > 0)
		errno = err;
	return err;
}

static __always_inline int post_passed(struct qp *qp, void *wr, void **bad, enum rdmafault_dir dir)
{
	int err = qp_post_to_provider(qp, wr, &wr, dir);

	return likely(!err) ? 0 : fail_at(wr, bad, qp_post_failed(qp, wr, dir, err));
}

static SLOW_PATH int post_offered(struct qp *qp, void *wr, void **bad, enum rdmafault_dir dir)
{
	int result = qp_offer(qp, (const void **)&wr, dir, false);

	if (result == RF_VQP_PASS)
		return post_passed(qp, wr, bad, dir);
	result = qp_post_taken(qp, dir, result);
	return result ? fail_at(wr, bad, result) : 0;
}

static __always_inline int post_intercepted(struct qp *qp, void *wr, void **bad,
					    enum rdmafault_dir dir)
{
	if (likely(wr && !rf_side_wr_head(wr, dir).next &&
		   qp_take_shortcut(qp, wr, dir, rf_side_wr_head(wr, dir).post)))
		return post_passed(qp, wr, bad, dir);
	return post_offered(qp, wr, bad, dir);
}

static SLOW_PATH int send_intercepted(struct qp *qp, struct ibv_send_wr *wr, void **bad)
{
	return post_intercepted(qp, wr, bad, TX);
}

static SLOW_PATH int recv_intercepted(struct qp *qp, struct ibv_recv_wr *wr, void **bad)
{
	return post_intercepted(qp, wr, bad, RX);
}

int post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct qp *qp = find(ibv);

	if (!qp)
		return provider_ops(ibv->context)->post_send(ibv, wr, bad);
	return qp->intercepted ? send_intercepted(qp, wr, (void **)bad) :
				 qp->post_send(ibv, wr, bad);
}

int post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct qp *qp = find(ibv);

	if (!qp)
		return provider_ops(ibv->context)->post_recv(ibv, wr, bad);
	return qp->intercepted ? recv_intercepted(qp, wr, (void **)bad) :
				 qp->post_recv(ibv, wr, bad);
}
