// SPDX-License-Identifier: GPL-2.0
/* A kernel QP's posts and completions. Programs do both without the kernel. */
#include <linux/module.h>
#include <linux/slab.h>

#include "account.h"

static_assert(IB_WC_GENERAL_ERR + 1 == RDMAFAULT_WC_STATUSES);
static_assert(IB_WC_WR_FLUSH_ERR == RF_WC_FLUSHED && IB_WC_RETRY_EXC_ERR == RF_WC_RETRY_EXCEEDED);

bool rf_count_verbs __ro_after_init = true;
module_param_named(count_verbs, rf_count_verbs, bool, 0444);
MODULE_PARM_DESC(count_verbs, "Count the posts and completions of kernel QPs");

int rf_account_init(struct rf_verbs *verbs)
{
	if (verbs->site.info->user || !rf_count_verbs)
		return 0;
	verbs->account = kzalloc(sizeof(*verbs->account), GFP_NOIO);
	return verbs->account ? 0 : -ENOMEM;
}

void rf_account_refusal(struct rf_verbs *verbs, const void *bad_wr, enum rdmafault_dir dir, int err)
{
	rf_account_posts(verbs, bad_wr, dir, -1);
	if (verbs->account)
		rf_count_refusal(verbs->account, abs(err), ktime_get_real_ns());
}

/* Adds the verbs plane's to @counters, which has the wire plane's. */
void rf_account_read(struct rf_verbs *verbs, struct rf_counters *counters,
		     struct rf_first_error *error)
{
	static const struct rf_account none;
	const struct rf_account *account = verbs->account ?: &none;

	spin_lock_irq(&verbs->site.lock);
	counters->value[RDMAFAULT_C_INJECTED] += verbs->site.injected;
	rf_counters_add_verbs(counters, &account->counters);
	*error = account->first_error;
	spin_unlock_irq(&verbs->site.lock);
}
