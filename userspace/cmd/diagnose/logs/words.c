// SPDX-License-Identifier: GPL-2.0
/* These are the spellings of libibverbs, librdmacm, the kernel and glibc. */
#include "cmd/diagnose/findings/status.h"
#include "pattern.h"

const struct word status_words[] = {
	{ "transport retry counter exceeded", WC_RETRY_EXC_ERR },
	{ "Work Request Flushed Error", WC_WR_FLUSH_ERR }, { "WR flushed", WC_WR_FLUSH_ERR },
	{ "local length error", WC_LOC_LEN_ERR }, { "local QP operation error", WC_LOC_QP_OP_ERR },
	{ "local protection error", WC_LOC_PROT_ERR },
	{ "memory management operation error", WC_MW_BIND_ERR },
	{ "memory bind operation error", WC_MW_BIND_ERR },
	{ "bad response error", WC_BAD_RESP_ERR }, { "local access error", WC_LOC_ACCESS_ERR },
	{ "remote invalid request error", WC_REM_INV_REQ_ERR },
	{ "remote access error", WC_REM_ACCESS_ERR }, { "remote operation error", WC_REM_OP_ERR },
	{ "RNR retry counter exceeded", WC_RNR_RETRY_EXC_ERR },
	{ "aborted error", WC_REM_ABORT_ERR }, { "operation aborted", WC_REM_ABORT_ERR },
	{ "fatal error", WC_FATAL_ERR }, { "response timeout error", WC_RESP_TIMEOUT_ERR },
	{ "general error", WC_GENERAL_ERR },
	{}
};

/* Events that are no fault are left out. */
const struct word event_words[] = {
	{ "CQ_ERR", EVENT_CQ_ERR }, { "CQ error", EVENT_CQ_ERR },
	{ "QP_FATAL", EVENT_QP_FATAL }, { "QP fatal error", EVENT_QP_FATAL },
	{ "local work queue catastrophic error", EVENT_QP_FATAL },
	{ "QP_REQ_ERR", EVENT_QP_REQ_ERR }, { "QP request error", EVENT_QP_REQ_ERR },
	{ "invalid request local work queue error", EVENT_QP_REQ_ERR },
	{ "QP_ACCESS_ERR", EVENT_QP_ACCESS_ERR }, { "QP access error", EVENT_QP_ACCESS_ERR },
	{ "local access violation work queue error", EVENT_QP_ACCESS_ERR },
	{ "DEVICE_FATAL", EVENT_DEVICE_FATAL }, { "device fatal error", EVENT_DEVICE_FATAL },
	{ "local catastrophic error", EVENT_DEVICE_FATAL },
	{ "PORT_ACTIVE", EVENT_PORT_ACTIVE }, { "port active", EVENT_PORT_ACTIVE },
	{ "PORT_ERR", EVENT_PORT_ERR }, { "port error", EVENT_PORT_ERR },
	{ "LID_CHANGE", EVENT_LID_CHANGE }, { "LID change", EVENT_LID_CHANGE },
	{ "PKEY_CHANGE", EVENT_PKEY_CHANGE }, { "P_Key change", EVENT_PKEY_CHANGE },
	{ "SRQ_ERR", EVENT_SRQ_ERR }, { "SRQ error", EVENT_SRQ_ERR },
	{ "SRQ catastrophic error", EVENT_SRQ_ERR },
	{ "GID_CHANGE", EVENT_GID_CHANGE }, { "GID table change", EVENT_GID_CHANGE },
	{ "GID changed", EVENT_GID_CHANGE },
	{}
};

const struct word cm_event_words[] = {
	{ "ADDR_ERROR", CM_ADDR_ERROR }, { "ROUTE_ERROR", CM_ROUTE_ERROR },
	{ "CONNECT_ERROR", CM_CONNECT_ERROR }, { "UNREACHABLE", CM_UNREACHABLE },
	{ "REJECTED", CM_REJECTED },
	{}
};

const struct word verb_words[] = {
	{ "reg_mr", VERB_REG_MR }, { "reg_dmabuf_mr", VERB_REG_MR },
	{ "create_qp", VERB_CREATE_QP }, { "modify_qp", VERB_MODIFY_QP },
	{ "create_cq", VERB_CREATE_CQ }, { "create_srq", VERB_CREATE_SRQ },
	{ "create_ah", VERB_CREATE_AH }, { "alloc_pd", VERB_ALLOC_PD },
	{ "alloc_mr", VERB_ALLOC_MR }, { "post_send", VERB_POST_SEND },
	{ "post_recv", VERB_POST_RECV }, { "resolve_addr", VERB_RESOLVE_ADDR },
	{ "connect", VERB_CONNECT }, { "accept", VERB_ACCEPT },
	{}
};

const struct word errno_words[] = {
	{ "Cannot allocate memory", ENOMEM }, { "Invalid argument", EINVAL },
	{ "Connection timed out", ETIMEDOUT }, { "Bad address", EFAULT },
	{ "Resource temporarily unavailable", EAGAIN }, { "Operation not permitted", EPERM },
	{ "Permission denied", EACCES }, { "No such device", ENODEV },
	{ "Input/output error", EIO },
	{ "Network is unreachable", ENETUNREACH }, { "No route to host", EHOSTUNREACH },
	{ "Operation not supported", EOPNOTSUPP }, { "No data available", ENODATA },
	{ "No space left on device", ENOSPC }, { "Link has been severed", ENOLINK },
	{ "Numerical result out of range", ERANGE }, { "Remote I/O error", EREMOTEIO },
	{ "Cannot assign requested address", EADDRNOTAVAIL }, { "Too many open files", EMFILE },
	{}
};

const char *word_text(const struct word *words, int value)
{
	while (words->text && words->value != value)
		words++;
	return words->text;
}
