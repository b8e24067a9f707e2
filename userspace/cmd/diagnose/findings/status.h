/* SPDX-License-Identifier: GPL-2.0 */
/* These say what a completion's status and its vendor_err mean, wherever they were seen. */
#ifndef RF_CMD_DIAGNOSE_STATUS_H
#define RF_CMD_DIAGNOSE_STATUS_H

#include "findings.h"

/* These are the values of enum ibv_wc_status that a RoCE or InfiniBand NIC really gives. */
enum wc_status {
	WC_LOC_LEN_ERR = 1,
	WC_LOC_QP_OP_ERR = 2,
	WC_LOC_PROT_ERR = 4,
	WC_WR_FLUSH_ERR = 5,
	WC_MW_BIND_ERR = 6,
	WC_BAD_RESP_ERR = 7,
	WC_LOC_ACCESS_ERR = 8,
	WC_REM_INV_REQ_ERR = 9,
	WC_REM_ACCESS_ERR = 10,
	WC_REM_OP_ERR = 11,
	WC_RETRY_EXC_ERR = 12,
	WC_RNR_RETRY_EXC_ERR = 13,
	WC_REM_ABORT_ERR = 16,
	WC_FATAL_ERR = 19,
	WC_RESP_TIMEOUT_ERR = 20,
	WC_GENERAL_ERR = 21,
};

/* This is where to look for the fault, as seen from the QP that got the completion. */
enum status_origin {
	ORIGIN_LOCAL,		/* The application or the NIC of this QP caused it. */
	ORIGIN_REQUEST,		/* The two applications disagree, and either may be wrong. */
	ORIGIN_PEER,		/* The peer's application or NIC caused it. */
	ORIGIN_PATH,		/* Nothing answered: the network or the peer is at fault. */
	ORIGIN_EARLIER,		/* It is only the effect of an earlier error. */
};

struct status_info {
	enum status_origin origin;
	const char *meaning;	/* This is a clause in lower case, with no full stop. */
	const char *advice;	/* These are whole sentences. */
};

/* Any number may be given. One that no NIC gives has a general row. */
const struct status_info *status_info(unsigned int status);
/* Return: text such as "status 12 (RETRY_EXC_ERR)", with the lifetime of temp_text(). */
const char *status_text(unsigned int status);
int qp_error_status(const struct qp_record *qp);
/*
 * This sets the finding's status and vendor_err, which may be NO_CODE. It adds their meaning as
 * evidence, the status's advice, and the rules that reproduce it.
 */
void finding_set_status(struct finding *finding, unsigned int status, int vendor_err);

#endif
