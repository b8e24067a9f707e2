// SPDX-License-Identifier: GPL-2.0
#include "status.h"

static const struct status_info statuses[RDMAFAULT_WC_STATUSES] = {
	[WC_LOC_LEN_ERR] = { ORIGIN_LOCAL,
		"a message was longer than the receive that was posted for it, or than the port allows",
		"Compare the size of the posted receives with the longest message that the peer sends. Both ends must use the same limit." },
	[WC_LOC_QP_OP_ERR] = { ORIGIN_LOCAL,
		"the work request does not fit its QP, or is malformed",
		"Check the request's opcode, its number of SGEs and its inline size against the QP's type and capabilities. Soft-RoCE also gives this status for a bad lkey." },
	[WC_LOC_PROT_ERR] = { ORIGIN_LOCAL,
		"the NIC could not use a local buffer or its lkey",
		"Check that the buffer lies inside a memory region of the QP's PD, that the lkey is that region's, and that the region is not deregistered or freed while the request is outstanding." },
	[WC_WR_FLUSH_ERR] = { ORIGIN_EARLIER,
		"the QP was already in the error state, so the request was flushed",
		"Find what moved the QP to the error state: an earlier completion, an asynchronous event, or a disconnect by either end." },
	[WC_MW_BIND_ERR] = { ORIGIN_LOCAL,
		"a memory registration, invalidation or window bind in the send queue failed",
		"Check that the memory region is not still valid when it is registered again, and that its access flags allow the operation." },
	[WC_BAD_RESP_ERR] = { ORIGIN_PEER,
		"the responder sent a response of the wrong kind or length",
		"Compare path_mtu at both ends, and check that no other QP uses the same QP number and address." },
	[WC_LOC_ACCESS_ERR] = { ORIGIN_REQUEST,
		"the peer's WRITE with immediate data named memory here that it may not write",
		"Check the rkey, the address and the length that the peer uses, and that the region here allows remote writes." },
	[WC_REM_INV_REQ_ERR] = { ORIGIN_REQUEST,
		"the responder refused the request as invalid",
		"Look for status 1 at the responder, which means that its receive was too short. Otherwise compare path_mtu, the QP's access flags, and max_rd_atomic with max_dest_rd_atomic." },
	[WC_REM_ACCESS_ERR] = { ORIGIN_REQUEST,
		"the responder refused the request's rkey, its address range or its permission",
		"Check that the rkey is current, that the address and length lie inside the peer's memory region, and that the region allows this remote operation. A peer that deregisters its memory early, or is exiting, has the same effect." },
	[WC_REM_OP_ERR] = { ORIGIN_PEER,
		"the responder could not carry out a valid request",
		"Look for a local error at the responder, such as status 4 on a receive, and for IOMMU or PCIe errors in its kernel log." },
	[WC_RETRY_EXC_ERR] = { ORIGIN_PATH,
		"no ACK arrived, and the retries ran out",
		"Check that the peer's process and QP were still alive, and then the peer's port and the path to it." },
	[WC_RNR_RETRY_EXC_ERR] = { ORIGIN_PEER,
		"the responder had no receive posted, and the RNR retries ran out",
		"Post more receives at the responder, or make its SRQ deeper. With rnr_retry 7, the requester waits for a receive instead of failing." },
	[WC_REM_ABORT_ERR] = { ORIGIN_PEER,
		"the responder aborted the operation",
		"Look for an error at the responder at the same time." },
	[WC_FATAL_ERR] = { ORIGIN_LOCAL,
		"the device had a fatal error",
		"Read the driver's messages in the kernel log (dmesg), and the device's health (devlink health show)." },
	[WC_RESP_TIMEOUT_ERR] = { ORIGIN_PATH,
		"no response arrived in time",
		"Check that the peer was still alive, and then the path to it." },
};

static const struct status_info other_status = {
	ORIGIN_LOCAL, "the device failed the request for a reason of its own",
	"Read the driver's messages in the kernel log (dmesg), and give the vendor_err to the NIC's vendor.",
};

/* NVIDIA publishes no list. Documentation/logs.md says where each value was seen. */
static const struct {
	u8 status, vendor_err;
	const char *meaning;
} mlx5_vendor_errs[] = {
	{ WC_LOC_PROT_ERR, 0x33, "the memory region does not allow the NIC to write to it" },
	{ WC_LOC_PROT_ERR, 0x51, "the NIC could not reach the buffer, which for GPU memory is usually because of PCIe ACS or the IOMMU" },
	{ WC_LOC_PROT_ERR, 0x52, "the lkey names no memory region" },
	{ WC_LOC_PROT_ERR, 0x53, "the buffer does not lie inside its memory region" },
	{ WC_WR_FLUSH_ERR, 0xf5, "an ordinary flush" },
	{ WC_WR_FLUSH_ERR, 0xf9, "an ordinary flush" },
	{ WC_REM_INV_REQ_ERR, 0x8a, "the responder sent an invalid request NAK" },
	{ WC_REM_ACCESS_ERR, 0x88, "the responder sent a remote access NAK" },
	{ WC_RETRY_EXC_ERR, 0x81, "an ACK timeout, which looks the same for a dead peer and a dead path" },
	{ WC_RNR_RETRY_EXC_ERR, 0x87, "the responder kept sending RNR NAKs" },
};

const struct status_info *status_info(unsigned int status)
{
	return status < ARRAY_SIZE(statuses) && statuses[status].meaning ? &statuses[status] :
									   &other_status;
}

const char *status_text(unsigned int status)
{
	if (status >= RDMAFAULT_WC_STATUSES)
		return temp_format("status %u", status);
	return temp_format("status %u (%s)", status, rf_wc_status_names[status]);
}

/* Return: the status of the QP's first error, or NO_STATUS if it had none or a post failed. */
int qp_error_status(const struct qp_record *qp)
{
	for (int status = 1; qp->error && status < RDMAFAULT_WC_STATUSES; status++)
		if (!strcmp(qp->error, rf_wc_status_names[status]))
			return status;
	return NO_STATUS;
}

/* Return: a clause that says what mlx5 means by @vendor_err with @status, or NULL. */
static const char *mlx5_vendor_err_meaning(unsigned int status, int vendor_err)
{
	array_for_all(row, mlx5_vendor_errs)
		if (row->status == status && row->vendor_err == vendor_err)
			return row->meaning;
	return NULL;
}

/* Where a real fault gives the status, the rule is that fault, so that a capture shows it too. */
static void add_rules(struct finding *finding, unsigned int status, int vendor_err)
{
	if (status == WC_RETRY_EXC_ERR) {
		finding_add_rule(finding, "set retry_cnt 6");
		finding_add_rule(finding, "drop after 100");
	} else if (status == WC_RNR_RETRY_EXC_ERR) {
		finding_add_rule(finding, "set rnr_retry 3");
		finding_add_rule(finding, "dir tx rnr");
	} else if (status && status < RDMAFAULT_WC_STATUSES) {
		finding_add_rule(finding, "status %s%s nth 20", rf_wc_status_names[status],
				 vendor_err > 0 ? temp_format(" vendor_err %#x", vendor_err) : "");
	}
}

void finding_set_status(struct finding *finding, unsigned int status, int vendor_err)
{
	const char *meaning = mlx5_vendor_err_meaning(status, vendor_err);

	finding->status = (int)status;
	finding->vendor_err = vendor_err;
	finding_add_evidence(finding, "S%s means that %s.", status_text(status) + 1,
			     status_info(status)->meaning);
	if (meaning)
		finding_add_evidence(finding, "On mlx5, vendor_err %#x (%d) means: %s.", vendor_err,
				     vendor_err, meaning);
	finding_add_advice(finding, "%s", status_info(status)->advice);
	add_rules(finding, status, vendor_err);
}
