// SPDX-License-Identifier: GPL-2.0
/* A port's counters come from sysfs and ethtool. An unreadable one counts as not measured. */
#include <dirent.h>
#include <glob.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "driver.h"

/* ethtool writes as many counters as the driver has at that time, and a new queue adds some. */
#define ETHTOOL_HEADROOM 4096

static void add_dir(struct raw_counters *counters, const char *source, const char *path)
{
	struct dirent **entries = NULL;
	int count = scandir(path, &entries, NULL, alphasort), i;

	for (i = 0; i < count; i++) {
		if (entries[i]->d_type != DT_DIR)
			raw_counters_add(counters,
					 format_string("%s/%s", source, entries[i]->d_name),
					 format_string("%s/%s", path, entries[i]->d_name), 0);
		free(entries[i]);
	}
	free(entries);
}

static bool ethtool(const char *netdev, void *command)
{
	struct ifreq request = { .ifr_data = command };
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), err;

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", netdev);
	err = ioctl(fd, SIOCETHTOOL, &request);
	close(fd);
	return !err;
}

static void add_ethtool(struct raw_counters *counters, const char *netdev)
{
	struct ethtool_drvinfo info = { .cmd = ETHTOOL_GDRVINFO };
	struct ethtool_gstrings *names;
	struct ethtool_stats *stats;
	size_t room, i;

	if (!ethtool(netdev, &info) || !info.n_stats)
		return;
	room = 2 * (size_t)info.n_stats + ETHTOOL_HEADROOM;
	names = checked(malloc(sizeof(*names) + room * ETH_GSTRING_LEN));
	stats = checked(malloc(sizeof(*stats) + room * sizeof(*stats->data)));
	*names = (struct ethtool_gstrings){ ETHTOOL_GSTRINGS, ETH_SS_STATS, info.n_stats };
	*stats = (struct ethtool_stats){ ETHTOOL_GSTATS, info.n_stats };
	if (ethtool(netdev, names) && ethtool(netdev, stats) && names->len == stats->n_stats)
		for (i = 0; i < names->len; i++)
			raw_counters_add(counters,
					 format_string("ethtool/%.*s", ETH_GSTRING_LEN,
						       names->data + i * ETH_GSTRING_LEN),
					 NULL, stats->data[i]);
	free(names);
	free(stats);
}

/* A RoCE port's first GID is that of the interface itself, not of a VLAN on it. */
static void add_netdev(struct raw_counters *counters, const char *port)
{
	char netdev[IFNAMSIZ];

	if (!sysfs_read(temp_format("%s/gid_attrs/ndevs/0", port), netdev, sizeof(netdev)))
		return;
	add_dir(counters, "netdev", temp_format("/sys/class/net/%s", netdev));
	add_dir(counters, "netdev", temp_format("/sys/class/net/%s/statistics", netdev));
	add_ethtool(counters, netdev);
}

void driver_list_ports(struct qp_list *list)
{
	glob_t ports;
	size_t i;

	if (glob(DEVICES "*/ports/[0-9]*", 0, NULL, &ports))
		return;
	for (i = 0; i < ports.gl_pathc; i++) {
		const char *port = ports.gl_pathv[i], *device = port + strlen(DEVICES);
		char *link = format_string("%.*s%s", (int)strcspn(device, "/"), device,
					   strrchr(port, '/'));
		struct raw_counters counters = {};

		add_dir(&counters, "hw_counters", temp_format("%s/hw_counters", port));
		add_dir(&counters, "counters", temp_format("%s/counters", port));
		add_netdev(&counters, port);
		driver_add_set(list, link, &counters);
	}
	globfree(&ports);
}
