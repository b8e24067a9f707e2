// SPDX-License-Identifier: GPL-2.0
/*
 * What a stand-in does only if $STANDIN_QUIRK names it. The tests of "rdmafault check" use these.
 * Some are limits of real devices, which would keep the other tests from running on their
 * stand-ins. The rest are defects that no driver is known to have.
 */
#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "standin.h"

#define LID 0x12a
#define FULL_PKEY_INDEX 1
#define IPV4_GID_INDEX 1

static const char *const names[QUIRKS] = {
	/* efa_create_qp() makes only UD QPs. */
	[QUIRK_NO_RC] = "no_rc",
	/* erdma_context_ops and mana_ctx_ops have no create_srq. */
	[QUIRK_NO_SRQ] = "no_srq",
	/* irdma_modify_qp_roce() never reads IB_QP_TIMEOUT. Its firmware's value is not known. */
	[QUIRK_FIXED_TIMEOUT] = "fixed_timeout",
	/* As measured on ConnectX-6, a timeout is twice the nominal one, and at least 16's. */
	[QUIRK_TIMEOUT_FLOOR] = "timeout_floor",
	/* The port is addressed by its LID, and its first P_Key is a limited member's. */
	[QUIRK_INFINIBAND] = "infiniband",

	[QUIRK_SWALLOWS_ERRORS] = "swallows_errors",
	[QUIRK_LOSES_FLUSHES] = "loses_flushes",
	[QUIRK_LOSES_EVENTS] = "loses_events",
	[QUIRK_SIGNALS_ALL] = "signals_all",
	[QUIRK_SWAPS_COMPLETIONS] = "swaps_completions",
	[QUIRK_CORRUPTS_DATA] = "corrupts_data",
	[QUIRK_LOSES_DATA] = "loses_data",
	[QUIRK_HANGS_AT_ERROR] = "hangs_at_error",
	[QUIRK_CRASHES_AT_ERROR] = "crashes_at_error",
};

enum quirk quirk;

static __attribute__((constructor)) void choose_quirk(void)
{
	const char *name = getenv("STANDIN_QUIRK");

	if (!name || !*name)
		return;
	for (quirk = QUIRK_NONE + 1; quirk < QUIRKS; quirk++)
		if (!strcmp(name, names[quirk]))
			return;
	errx(1, "stand-in: there is no quirk '%s'", name);
}

int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, size_t size)
{
	int err = rxe.query_port(context, port, attr, size);

	if (quirk == QUIRK_INFINIBAND) {
		attr->link_layer = IBV_LINK_LAYER_INFINIBAND;
		attr->flags = 0;
		attr->lid = LID;
		attr->pkey_tbl_len = 2;
	}
	return err;
}

EXPORT int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
	if (quirk != QUIRK_INFINIBAND)
		return REAL(ibv_query_pkey)(context, port, index, pkey);
	*pkey = htobe16(index == FULL_PKEY_INDEX ? 0xffff : 0x7fff);
	return 0;
}

/* A real fabric would lose the packets of a QP that this refuses. Only loopback is imitated. */
static int translate_infiniband(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	struct ibv_ah_attr *path = &attr->ah_attr;

	if ((mask & IBV_QP_PKEY_INDEX && attr->pkey_index != FULL_PKEY_INDEX) ||
	    (mask & IBV_QP_AV && (path->is_global || path->dlid != LID)))
		return EINVAL;
	attr->pkey_index = 0;
	path->is_global = true;
	path->grh = (struct ibv_global_route){ .sgid_index = IPV4_GID_INDEX, .hop_limit = 1 };
	return ibv_query_gid(ibv->context, 1, IPV4_GID_INDEX, &path->grh.dgid);
}

/* @attr is the copy that rxe is about to get. Return: 0, or the verb's error. */
int quirk_modify(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	if (quirk == QUIRK_FIXED_TIMEOUT)
		attr->timeout = 14;
	else if (quirk == QUIRK_TIMEOUT_FLOOR && attr->timeout)
		attr->timeout = (attr->timeout < 16 ? 16 : attr->timeout) + 1;
	return quirk == QUIRK_INFINIBAND ? translate_infiniband(ibv, attr, mask) : 0;
}

/* @wr is the copy that rxe is about to get. */
void quirk_send(struct ibv_send_wr *wr)
{
	if (quirk == QUIRK_SIGNALS_ALL)
		wr->send_flags |= IBV_SEND_SIGNALED;
	if (wr->opcode != IBV_WR_SEND || !wr->num_sge)
		return;
	if (quirk == QUIRK_CORRUPTS_DATA)
		*(char *)(uintptr_t)wr->sg_list->addr ^= 0x40;
	else if (quirk == QUIRK_LOSES_DATA)
		wr->num_sge = 0;
}

/* Return: whether the caller of the poll gets the completion. */
bool quirk_completion(struct ibv_wc *wc)
{
	bool failed = wc->status != IBV_WC_SUCCESS, flushed = wc->status == IBV_WC_WR_FLUSH_ERR;

	if (quirk == QUIRK_SWALLOWS_ERRORS && failed && !flushed)
		wc->status = IBV_WC_SUCCESS;
	/* The tests' requests have small, consecutive IDs. */
	if (quirk == QUIRK_SWAPS_COMPLETIONS && wc->wr_id < 2)
		wc->wr_id ^= 1;
	if (quirk == QUIRK_CRASHES_AT_ERROR && failed)
		raise(SIGSEGV);
	while (quirk == QUIRK_HANGS_AT_ERROR && failed)
		pause();
	return !(quirk == QUIRK_LOSES_FLUSHES && flushed);
}

EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	if (quirk != QUIRK_NO_SRQ)
		return REAL(ibv_create_srq)(pd, attr);
	errno = EOPNOTSUPP;
	return NULL;
}

EXPORT int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	int err;

	while (!(err = REAL(ibv_get_async_event)(context, event)) && quirk == QUIRK_LOSES_EVENTS)
		ibv_ack_async_event(event);
	return err;
}
