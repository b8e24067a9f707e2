/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The short cut for the posts that no rule fires on. It counts their matches exactly as
 * rf_vqp_post() would, but does not describe the requests to the rules. Under one hold of its lock,
 * a side does this:
 *
 *	result = rf_vqp_pass_post(vqp, wr, dir, now) ? RF_VQP_PASS : rf_vqp_post(vqp, &wr, ...);
 */
#ifndef RF_CORE_VERBS_PASS_H
#define RF_CORE_VERBS_PASS_H

#include "account.h"
#include "vqp.h"

/* This is the part of struct rf_wr_info that costs little to read. */
struct rf_wr_head {
	const void *next;
	u64 wr_id;
	u8 post;		/* It is a value of enum rdmafault_post, or RF_POST_OTHER. */
	bool signalled;
};

/* A file that includes this header defines these three, so that they can be inlined. */
static __always_inline struct rf_wr_head rf_side_wr_head(const void *wr, enum rdmafault_dir dir);
/* Return: true only if the request moves bytes that are not inline. In doubt it is false. */
static __always_inline bool rf_side_wr_has_data(const void *wr, enum rdmafault_dir dir);
/*
 * Does what rf_side_fires() does with a match, if that is sure not to fire: see rf_binding_pass().
 * Return: false, with nothing changed, if it may fire.
 */
static __always_inline bool rf_side_pass_match(struct rf_binding *binding, u64 now);

/* Return: whether the binding is done with the request, which it has counted or does not match. */
static __always_inline bool rf_binding_pass_wr(struct rf_binding *binding, const void *wr,
					       enum rdmafault_dir dir, u8 post, u64 now)
{
	const struct rf_post_filter *posts = &binding->posts;
	u8 bit = BIT(post);

	if (posts->never & bit)
		return true;
	return (likely(posts->always & bit) ||
		(posts->with_data & bit && rf_side_wr_has_data(wr, dir))) &&
	       rf_side_pass_match(binding, now);
}

/**
 * rf_vqp_pass_post() - count a chain's matches, as long as no rule can fire on them
 * @vqp: a QP, or an SRQ whose info says RTS. Its calls are not being counted by their site.
 * @chain: the first request
 * @dir: whether these are sends or receives
 * @now: only passed on to rf_side_pass_match()
 *
 * Return: true if the side is to post the whole chain itself. Otherwise it must call rf_vqp_post()
 * before it unlocks, which goes on where this function has stopped.
 */
static __always_inline bool rf_vqp_pass_post(struct rf_vqp *vqp, const void *chain,
					     enum rdmafault_dir dir, u64 now)
{
	struct rf_binding *binding;
	u32 tries = 0;
	const void *wr;

	if (unlikely(vqp->hold[dir].head ||
		     !rf_vqp_may_fault(vqp, dir, rf_vqp_post_state(vqp, dir))))
		return false;
	for (wr = chain; wr; wr = rf_side_wr_head(wr, dir).next) {
		u8 post = rf_side_wr_head(wr, dir).post;

		rf_for_each_binding(binding, *vqp->bindings) {
			if (unlikely(!rf_binding_pass_wr(binding, wr, dir, post, now))) {
				vqp->tries_passed = tries;
				return false;
			}
			tries++;
		}
	}
	for (wr = chain; wr && dir == RDMAFAULT_DIR_TX; wr = rf_side_wr_head(wr, dir).next) {
		struct rf_wr_head head = rf_side_wr_head(wr, dir);

		rf_vqp_note_send(vqp, head.wr_id, head.signalled || vqp->signals_all);
	}
	return true;
}

#endif
