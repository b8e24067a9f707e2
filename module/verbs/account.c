// SPDX-License-Identifier: GPL-2.0
/* A kernel QP's posts and completions. Programs do both without the kernel. */
#include <linux/slab.h>

#include "post.h"

static_assert(IB_WC_GENERAL_ERR + 1 == RDMAFAULT_WC_STATUSES);
static_assert(IB_WC_WR_FLUSH_ERR == RF_WC_FLUSHED && IB_WC_RETRY_EXC_ERR == RF_WC_RETRY_EXCEEDED);

int rf_account_init(struct rf_verbs *verbs)
{
	if (verbs->site.subject->user)
		return 0;
	verbs->account = kzalloc(sizeof(*verbs->account), GFP_NOIO);
	return verbs->account ? 0 : -ENOMEM;
}

/* Adds @step for each request of a chain: 1 when it is offered, -1 when that is refused. */
void rf_account_posts(struct rf_verbs *verbs, const void *wr, enum rdmafault_dir dir, int step)
{
	lockdep_assert_held(&verbs->site.lock);
	for (; wr; wr = rf_wr_next(wr, dir)) {
		verbs->signalled += step * rf_wr_is_signalled(wr, dir);
		rf_count_post(verbs->account, dir, rf_wr_kinds(wr, dir), step);
	}
}

void rf_account_refusal(struct rf_verbs *verbs, const void *bad_wr, enum rdmafault_dir dir, int err)
{
	rf_account_posts(verbs, bad_wr, dir, -1);
	rf_count_refusal(verbs->account, abs(err), ktime_get_real_ns());
}

void rf_account_completion(struct rf_verbs *verbs, const struct ib_wc *wc)
{
	lockdep_assert_held(&verbs->site.lock);
	if (wc->status != IB_WC_SUCCESS) {
		rf_count_failure(verbs->account, wc->status, ktime_get_real_ns());
		return;
	}
	++*rf_account_counter(verbs->account, RDMAFAULT_C_COMPLETIONS);
	/* Never ahead: we missed the posts from before the QP was adopted. */
	if (!(wc->opcode & IB_WC_RECV) && (s32)(verbs->signalled - verbs->completed) > 0)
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
