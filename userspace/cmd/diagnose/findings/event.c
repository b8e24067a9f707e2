// SPDX-License-Identifier: GPL-2.0
#include "event.h"

static const struct {
	const char *meaning, *advice;
} events[EVENT_COUNT] = {
	[EVENT_CQ_ERR] = { "a CQ overflowed, or the device could not write to it",
		"Make the CQ as large as all the work requests that can be outstanding on its QPs, and poll it more often." },
	[EVENT_QP_FATAL] = { "a QP failed in a way that no completion could report",
		"Read the driver's messages in the kernel log (dmesg), and check that the QP's CQ did not overflow." },
	[EVENT_QP_REQ_ERR] = { "a peer sent an invalid request",
		"The peer has status 9 in its log. Compare path_mtu, the QP's access flags and max_rd_atomic at both ends." },
	[EVENT_QP_ACCESS_ERR] = { "a peer used an rkey, an address or an operation that is not allowed",
		"The peer has status 10 in its log. Check that no memory region is deregistered while a peer may still use it." },
	[EVENT_DEVICE_FATAL] = { "the device has failed, and none of its QPs can go on",
		"Read the driver's messages in the kernel log (dmesg) and 'devlink health show', and look for PCIe errors. Keep jobs off the host until the NIC is reset or replaced. Applications must then open the device again." },
	[EVENT_PORT_ERR] = { "applications were told that the port is down, though it was never seen to be",
		"Read the driver's messages in the kernel log (dmesg). An application that waits for PORT_ACTIVE will not use the port again." },
	[EVENT_LID_CHANGE] = { "the subnet manager gave the port another LID, so peers that use the old one cannot reach it",
		"Look for a restart or a failover in the subnet manager's log, and connect the QPs again." },
	[EVENT_PKEY_CHANGE] = { "the port's partitions changed, and a QP whose P_Key is gone cannot send",
		"Compare the port's pkeys directory in sysfs with the partition that the application uses, and read the subnet manager's log." },
	[EVENT_SM_CHANGE] = { "another subnet manager took over the port",
		"Run 'sminfo' to see which is the master now, and find out why the old one stopped." },
	[EVENT_SRQ_ERR] = { "a shared receive queue failed, and with it the QPs that use it",
		"Read the driver's messages in the kernel log (dmesg)." },
	[EVENT_CLIENT_REREGISTER] = { "the subnet manager has lost its state, and multicast groups must be joined again",
		"Read the subnet manager's log, to see why it started again." },
	[EVENT_GID_CHANGE] = { "the port's GID table was rewritten, so its connections may have lost their GID",
		"Find what adds or removes addresses on the interface, such as DHCP, NetworkManager or a container's network: run 'ip monitor address'." },
};

const char *event_meaning(enum async_event event)
{
	return events[event].meaning;
}

void finding_set_event(struct finding *finding, enum async_event event)
{
	finding_add_advice(finding, "%s", events[event].advice);
	if (event == EVENT_DEVICE_FATAL)
		finding_add_rule(finding, "fatal");
	else
		finding_add_rule(finding, "event %s", rf_async_events[event].name);
}
