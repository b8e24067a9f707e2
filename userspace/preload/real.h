/* SPDX-License-Identifier: GPL-2.0 */
/* The functions of libibverbs that the library calls. It is not linked with libibverbs. */
#ifndef RF_REAL_H
#define RF_REAL_H

#include <infiniband/verbs.h>

/* Each has its name and its symbol version. Those after 1.1 may be missing. */
#define REAL_VERBS(each) \
	each(ibv_create_comp_channel, "1.0") each(ibv_destroy_comp_channel, "1.0") \
	each(ibv_ack_async_event, "1.1") each(ibv_alloc_pd, "1.1") each(ibv_close_device, "1.1") \
	each(ibv_create_ah, "1.1") each(ibv_create_cq, "1.1") each(ibv_create_qp, "1.1") \
	each(ibv_create_srq, "1.1") each(ibv_dereg_mr, "1.1") each(ibv_destroy_ah, "1.1") \
	each(ibv_destroy_cq, "1.1") each(ibv_destroy_qp, "1.1") each(ibv_destroy_srq, "1.1") \
	each(ibv_get_async_event, "1.1") each(ibv_get_cq_event, "1.1") each(ibv_modify_qp, "1.1") \
	each(ibv_open_device, "1.1") each(ibv_query_device, "1.1") each(ibv_query_gid, "1.1") \
	each(ibv_query_port, "1.1") each(ibv_query_qp, "1.1") each(ibv_reg_mr, "1.1") \
	each(ibv_qp_to_qp_ex, "1.6") each(ibv_reg_mr_iova, "1.7") each(ibv_reg_mr_iova2, "1.8") \
	each(ibv_reg_dmabuf_mr, "1.12") each(ibv_reg_mr_ex, "1.15") each(ibv_reg_buf_mr, "1.17")

/* These are the functions for the devices of one provider. They are never freed. */
struct real_verbs {
	const struct real_verbs *next;
	const void *provider_ops;
	void *provider;			/* It is a handle of the provider's library, or NULL. */
#define MEMBER(name, version) void *name;
	REAL_VERBS(MEMBER)
#undef MEMBER
};

#pragma GCC visibility push(hidden)

/*
 * The first call for a provider takes the loader's lock, so it must be made with none of ours held.
 * With a @device of NULL, the functions are those of any libibverbs in the process.
 */
const struct real_verbs *real_verbs(const struct ibv_device *device);
/* This looks up a function that is not in the table. Return: NULL if there is none. */
void *real_verb(const struct real_verbs *verbs, const char *name, const char *version);
/* Return: a handle that keeps the library with that address loaded, or NULL. */
void *library_at(const void *address);

#pragma GCC visibility pop

/* This finds the function that our wrapper of the same name hides. */
#define REAL_FOR(name, device) ((typeof(name) *)real_verbs(device)->name)
#define REAL(name, context) REAL_FOR(name, (context)->device)

#endif
