// SPDX-License-Identifier: GPL-2.0
/* Each of these calls one verb, and returns 0 or an errno. What they create lasts until exit. */
#include "probe.h"

static int outcome(const void *created)
{
	return created ? 0 : errno ?: EIO;
}

static int try_alloc_pd(void)
{
	enter("ibv_alloc_pd");
	return outcome(ibv_alloc_pd(end.context));
}

static int try_reg_mr(void)
{
	enter("ibv_reg_mr");
	return outcome(ibv_reg_mr(end.pd, end.scratch, MESSAGE_SIZE, IBV_ACCESS_LOCAL_WRITE));
}

static int try_create_cq(void)
{
	enter("ibv_create_cq");
	return outcome(ibv_create_cq(end.context, 1, NULL, NULL, 0));
}

static int try_create_qp(void)
{
	struct ibv_qp_init_attr attr = qp_init_attr();

	enter("ibv_create_qp");
	return outcome(ibv_create_qp(end.pd, &attr));
}

static int try_create_srq(void)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 8, .max_sge = 1 } };

	enter("ibv_create_srq");
	return outcome(ibv_create_srq(end.pd, &attr));
}

static int try_modify_qp(void)
{
	struct ibv_qp_init_attr attr = qp_init_attr();
	struct ibv_qp *spare = CREATE(ibv_create_qp, end.pd, &attr);

	enter("ibv_modify_qp");
	return error_of(move_to_init(spare));
}

static int try_post_send(void)
{
	return error_of(post_spare_write(0));
}

static int try_post_recv(void)
{
	return error_of(post_receive());
}

int try_verb(const char *name)
{
	static const struct {
		const char *name;
		int (*call)(void);
	} verbs[] = {
		{ "alloc_pd", try_alloc_pd }, { "reg_mr", try_reg_mr },
		{ "create_cq", try_create_cq }, { "create_qp", try_create_qp },
		{ "create_srq", try_create_srq }, { "modify_qp", try_modify_qp },
		{ "post_send", try_post_send }, { "post_recv", try_post_recv },
	};
	size_t i;

	for (i = 0; i < ARRAY_SIZE(verbs); i++)
		if (!strcmp(name, verbs[i].name))
			return verbs[i].call();
	enter(name);
	give_up(EINVAL);
}
