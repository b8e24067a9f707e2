/* SPDX-License-Identifier: GPL-2.0 */
/* Counting a QP's posts and completions. The caller holds the QP's lock. */
#ifndef RF_CORE_VERBS_ACCOUNT_H
#define RF_CORE_VERBS_ACCOUNT_H

#include "core/counters.h"
#include "core/packet/packet.h"

/* These are values of enum ib_wc_status, which are the same in libibverbs. */
#define RF_WC_LOCAL_QP_ERROR 2
#define RF_WC_FLUSHED 5
#define RF_WC_RETRY_EXCEEDED 12

/* This follows enum rdmafault_post, for a request that no counter counts. */
#define RF_POST_OTHER (RDMAFAULT_POST_RECV + 1)

struct rf_first_error {
	u64 time;		/* It is 0 if there has been no error. */
	u32 status;
	u32 post_errno;
	u32 vendor_err;
};

struct rf_account {
	struct rf_verbs_counters counters;
	struct rf_first_error first_error;
};

/* A flush is only the effect of another error, so the first such error replaces it. */
static inline void rf_note_error(struct rf_first_error *first, struct rf_first_error error)
{
	if (!first->time ||
	    (first->status == RF_WC_FLUSHED && !error.post_errno && error.status != RF_WC_FLUSHED))
		*first = error;
}

static inline void rf_count_post_error(struct rf_account *account, u32 post_errno, u64 realtime)
{
	account->counters.post_errors++;
	rf_note_error(&account->first_error, (struct rf_first_error){ realtime, 0, post_errno });
}

static inline void rf_count_error_wc(struct rf_account *account, u32 status, u32 vendor_err,
				     u64 realtime)
{
	status = status < RDMAFAULT_WC_STATUSES ? status : RDMAFAULT_WC_STATUSES - 1;
	account->counters.completions[status]++;
	rf_note_error(&account->first_error,
		      (struct rf_first_error){ realtime, status, 0, vendor_err });
}

/* @post is a value of enum rdmafault_post, or RF_POST_OTHER. A receive counts as a SEND. */
static inline u32 rf_kinds_of_post(u8 post)
{
	static const u32 kinds[RF_POST_OTHER + 1] = {
		[RDMAFAULT_POST_SEND] = RF_KIND(SEND),
		[RDMAFAULT_POST_WRITE] = RF_KIND(WRITE),
		[RDMAFAULT_POST_READ] = RF_KIND(READ),
		[RDMAFAULT_POST_ATOMIC] = RF_KIND(ATOMIC),
		[RDMAFAULT_POST_REG_MR] = RF_KIND(REG_MR),
		[RDMAFAULT_POST_LOCAL_INV] = RF_KIND(LOCAL_INV),
		[RDMAFAULT_POST_RECV] = RF_KIND(SEND),
	};

	return kinds[post];
}

/* @kinds has one bit at most. Return: a value of enum rdmafault_post, or RF_POST_OTHER. */
static inline u8 rf_post_of(enum rdmafault_dir dir, u32 kinds)
{
	static const u8 post_of_kind[RF_KIND_COUNT] = {
		[RF_KIND_SEND] = RDMAFAULT_POST_SEND,
		[RF_KIND_WRITE] = RDMAFAULT_POST_WRITE,
		[RF_KIND_READ] = RDMAFAULT_POST_READ,
		[RF_KIND_ATOMIC] = RDMAFAULT_POST_ATOMIC,
		[RF_KIND_REG_MR] = RDMAFAULT_POST_REG_MR,
		[RF_KIND_LOCAL_INV] = RDMAFAULT_POST_LOCAL_INV,
	};

	if (dir == RDMAFAULT_DIR_RX)
		return RDMAFAULT_POST_RECV;
	return kinds ? post_of_kind[ffs(kinds) - 1] : RF_POST_OTHER;
}

/* @step is 1 when the request is offered, and -1 when it is then refused. */
static inline void rf_count_post_as(struct rf_account *account, u8 post, int step)
{
	/* The counter is zero if it was reset between the offer and the refusal. */
	if (post != RF_POST_OTHER && (step > 0 || account->counters.posts[post]))
		account->counters.posts[post] += step;
}

static inline void rf_count_post(struct rf_account *account, enum rdmafault_dir dir, u32 kinds,
				 int step)
{
	rf_count_post_as(account, rf_post_of(dir, kinds), step);
}

#endif
