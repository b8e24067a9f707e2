// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>

#include "limit.h"

struct percpu_counter rf_held_bytes;

struct rf_limit rf_limits[RF_LIMIT_COUNT] = {
	[RF_LIMIT_RULES] = { "rules", 4096 },
	[RF_LIMIT_QPS] = { "qps", 262144 },
	[RF_LIMIT_CLOSED_QPS] = { "closed_qps", 4096 },
	[RF_LIMIT_CONNECTION_ENDS] = { "connection_ends", 131072 },
	[RF_LIMIT_BINDINGS] = { "bindings", 1048576 },
	[RF_LIMIT_HELD_PACKET_BYTES] = { "held_packet_bytes", SZ_128M },
	[RF_LIMIT_HELD_REQUESTS] = { "held_requests", 65536 },
	[RF_LIMIT_EVENTS] = { "events", RF_EVENTS_MAX },
	[RF_LIMIT_CAPTURE_BYTES] = { "capture_bytes", SZ_1G },
};

module_param_named(max_rules, rf_limits[RF_LIMIT_RULES].max, ulong, 0644);
MODULE_PARM_DESC(max_rules, "Maximum number of rules");
module_param_named(max_qps, rf_limits[RF_LIMIT_QPS].max, ulong, 0644);
MODULE_PARM_DESC(max_qps, "Maximum number of live QPs that are tracked");
module_param_named(max_closed_qps, rf_limits[RF_LIMIT_CLOSED_QPS].max, ulong, 0644);
MODULE_PARM_DESC(max_closed_qps, "Maximum number of closed QPs that stay listed");
module_param_named(max_connection_ends, rf_limits[RF_LIMIT_CONNECTION_ENDS].max, ulong, 0644);
MODULE_PARM_DESC(max_connection_ends, "Maximum number of QPs seen in forwarded traffic");
module_param_named(max_bindings, rf_limits[RF_LIMIT_BINDINGS].max, ulong, 0644);
MODULE_PARM_DESC(max_bindings, "Maximum number of pairs of a rule and a QP that it selects");
module_param_named(max_held_packet_bytes, rf_limits[RF_LIMIT_HELD_PACKET_BYTES].max, ulong, 0644);
MODULE_PARM_DESC(max_held_packet_bytes, "Maximum memory in held packets, in bytes");
module_param_named(max_held_requests, rf_limits[RF_LIMIT_HELD_REQUESTS].max, ulong, 0644);
MODULE_PARM_DESC(max_held_requests, "Maximum number of held work requests");
module_param_named(max_capture_bytes, rf_limits[RF_LIMIT_CAPTURE_BYTES].max, ulong, 0644);
MODULE_PARM_DESC(max_capture_bytes, "Maximum memory in capture buffers, in bytes");

int __init rf_limits_init(void)
{
	return percpu_counter_init(&rf_held_bytes, 0, GFP_KERNEL);
}

void rf_limits_exit(void)
{
	percpu_counter_destroy(&rf_held_bytes);
}
