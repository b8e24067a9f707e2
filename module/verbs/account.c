// SPDX-License-Identifier: GPL-2.0
/* A kernel QP's posts and completions. Programs do both without the kernel. */
#include <linux/slab.h>

#include "post.h"

static_assert(IB_WC_GENERAL_ERR + 1 == RDMAFAULT_WC_STATUSES);

int rf_account_init(struct rf_verbs *verbs)
{
	if (verbs->site.subject->user)
		return 0;
	verbs->account = kzalloc(sizeof(*verbs->account), GFP_NOIO);
	return verbs->account ? 0 : -ENOMEM;
}

static u64 *counter(struct rf_verbs *verbs, int index)
{
	lockdep_assert_held(&verbs->site.lock);
	return &verbs->account->counters[index - RF_WIRE_COUNTERS];
}

/* Adds @step for each request of a chain: 1 when it is offered, -1 when that is refused. */
void rf_account_posts(struct rf_verbs *verbs, const void *wr, enum rdmafault_dir dir, int step)
{
	static const u8 post_of_kind[RF_KIND_COUNT] = {
		[RF_KIND_SEND] = RDMAFAULT_POST_SEND,
		[RF_KIND_WRITE] = RDMAFAULT_POST_WRITE,
		[RF_KIND_READ] = RDMAFAULT_POST_READ,
		[RF_KIND_ATOMIC] = RDMAFAULT_POST_ATOMIC,
		[RF_KIND_REG_MR] = RDMAFAULT_POST_REG_MR,
		[RF_KIND_LOCAL_INV] = RDMAFAULT_POST_LOCAL_INV,
	};

	for (; wr; wr = rf_wr_next(wr, dir)) {
		u32 kinds = rf_wr_kinds(wr, dir);
		u64 *posts;

		verbs->signalled += step * rf_wr_is_signalled(wr, dir);
		if (!kinds)
			continue;
		posts = counter(verbs, RDMAFAULT_C_POSTS + (dir == RDMAFAULT_DIR_RX ?
				RDMAFAULT_POST_RECV : post_of_kind[__ffs(kinds)]));
		/* Zero if the counters were reset in between. */
		if (step > 0 || *posts)
			*posts += step;
	}
}

/* A flush only follows from something else, so the error behind it takes its place. */
static void note_error(struct rf_first_error *first, enum ib_wc_status status, u32 errno)
{
	if (!first->time || (first->status == IB_WC_WR_FLUSH_ERR && !errno &&
			     status != IB_WC_WR_FLUSH_ERR))
		*first = (struct rf_first_error){ ktime_get_real_ns(), status, errno };
}

void rf_account_refusal(struct rf_verbs *verbs, const void *bad_wr, enum rdmafault_dir dir, int err)
{
	rf_account_posts(verbs, bad_wr, dir, -1);
	++*counter(verbs, RDMAFAULT_C_POST_ERRORS);
	note_error(&verbs->account->first_error, IB_WC_SUCCESS, abs(err));
}

void rf_account_completion(struct rf_verbs *verbs, const struct ib_wc *wc)
{
	u32 status = min_t(u32, wc->status, IB_WC_GENERAL_ERR);

	++*counter(verbs, RDMAFAULT_C_COMPLETIONS + status);
	if (status != IB_WC_SUCCESS)
		note_error(&verbs->account->first_error, status, 0);
	/* Never ahead: we missed the posts from before the QP was adopted. */
	else if (!(wc->opcode & IB_WC_RECV) && (s32)(verbs->signalled - verbs->completed) > 0)
		verbs->completed++;
}

/* Adds the verbs plane's to @counters, which has the wire plane's. */
void rf_account_read(struct rf_verbs *verbs, struct rf_counters *counters,
		     struct rf_first_error *error)
{
	static const struct rf_account none;
	const struct rf_account *account = verbs->account ?: &none;

	spin_lock_irq(&verbs->site.lock);
	counters->value[RDMAFAULT_C_INJECTED] += verbs->site.injected;
	memcpy(counters->value + RF_WIRE_COUNTERS, account->counters, sizeof(account->counters));
	*error = account->first_error;
	spin_unlock_irq(&verbs->site.lock);
}

void rf_account_reset(struct rf_verbs *verbs)
{
	spin_lock_irq(&verbs->site.lock);
	verbs->site.injected = 0;
	if (verbs->account)
		memset(verbs->account, 0, sizeof(*verbs->account));
	spin_unlock_irq(&verbs->site.lock);
}
