// SPDX-License-Identifier: GPL-2.0
#include <netinet/in.h>

#include "names.h"

/* The RDMA CM's service ID is this prefix, a byte for the IP protocol, and the port. */
#define IP_SERVICE_PREFIX 1
#define IP_SERVICE_SHIFT 24
#define NVME_PORT 4420
#define NVME_PORTS 10

/* These are the default ports of services that use the RDMA CM. */
static const struct {
	u16 port;
	const char *name;
} services[] = {
	{ 445, "SMB Direct" }, { 987, "Lustre" }, { 1234, "RNBD" }, { 3260, "iSER" },
	{ NVME_PORT, "NVMe-oF" }, { 5445, "SMB Direct" }, { 16385, "RDS" }, { 18515, "perftest" },
	{ 18634, "RDS" }, { 20049, "NFS" },
};

static const char *end_text(const struct attempt *attempt, const struct rf_addr *addr)
{
	static const struct connection infiniband = { .infiniband = true };

	return attempt->infiniband ? connection_addr_text(&infiniband, addr) ?: "LID 0" :
				     addr_text(addr);
}

const char *client_text(const struct attempt *attempt)
{
	return end_text(attempt, &attempt->client);
}

const char *server_text(const struct attempt *attempt)
{
	return end_text(attempt, &attempt->server);
}

const char *protocol_text(enum protocol protocol)
{
	static const char *const names[] = {
		[PROTOCOL_ROCE_V2] = "RoCEv2", [PROTOCOL_ROCE_V1] = "RoCEv1",
		[PROTOCOL_INFINIBAND] = "InfiniBand",
	};

	return names[protocol];
}

/* A target with several subsystems usually gives them the ports that follow the default. */
bool service_is_nvme(u64 service)
{
	return service >> IP_SERVICE_SHIFT == IP_SERVICE_PREFIX &&
	       (u16)(service - NVME_PORT) < NVME_PORTS;
}

const char *service_text(u64 service)
{
	u16 port = service & U16_MAX;

	if (!service)
		return "an unknown port";
	if (service >> IP_SERVICE_SHIFT != IP_SERVICE_PREFIX)
		return temp_format("service ID %#llx", service);
	if ((service >> 16 & 0xff) == IPPROTO_UDP)
		return temp_format("UD port %u", port);
	array_for_all(known, services)
		if (known->port == port)
			return temp_format("port %u (%s)", port, known->name);
	return temp_format("port %u", port);
}

const char *times_text(u64 count)
{
	return count == 1 ? "once" : count_text(count, "time");
}
