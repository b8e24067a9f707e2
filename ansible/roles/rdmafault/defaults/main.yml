# SPDX-License-Identifier: GPL-2.0
# Documentation/fleet.md explains these variables. Times are in seconds.
---
# Give a name from the catalogue, or the path of a file on the control node.
# A value that contains '/' or '.' is taken as a path.
rdmafault_scenario: ""
# These three may differ from host to host. The command is run by sh, in a temporary directory.
rdmafault_parameters: {}
rdmafault_selectors: ""
rdmafault_command: ""
# Set this to replay a run. The default is the file's seed, or one random seed for all hosts.
rdmafault_seed: ""
rdmafault_no_faults: false
# Without a command, a batch does not start if a rule would hit no QP on one of its hosts.
# Set this to false if the workload connects only after the scenario has begun.
rdmafault_require_qps: true

# The first batch has this many hosts. With 0, it is as large as the others.
rdmafault_canary: 1
# At most this many hosts have faults at once. A share is rounded down, but is at least one host.
rdmafault_max_hosts: 25%
# The hosts rest for this long after a batch, before the health check that lets the next one start.
rdmafault_pause: 10
# The hosts outside a batch also run their command, without faults, because it may be a server
# or a rank that the batch needs. Set this to false if each host's command works alone.
rdmafault_command_everywhere: true
# Set this for a host that runs its command in every batch, and never gets a fault.
rdmafault_peer_only: false

# These are run by sh, on each host and on the control node. If one fails, the run stops everywhere.
rdmafault_health_command: ""
rdmafault_control_health_command: ""
rdmafault_health_interval: 5
rdmafault_health_timeout: 30
# A host that hears nothing from the control node for this long ends the run and restores itself.
rdmafault_heartbeat_timeout: 60

# Ansible has this long to reach the hosts of a batch. A host that is reached too late does not start.
rdmafault_lead: "{{ 10 + (ansible_play_hosts_all | length) // 10 }}"
# The command may keep running for this long after the scenario's duration.
rdmafault_grace: 300
# This directory on the control node gets report.json, junit.xml, and per-host/HOST.json and .log.
rdmafault_reports: "{{ lookup('env', 'PWD') }}/rdmafault-reports"

# If this is false, the controller must already be in rdmafault_prefix, and no module is loaded.
rdmafault_install: true
# If this is true, the packages and files that the role installs stay. The module is still unloaded.
rdmafault_keep_installed: false
# This directory on the control node has a directory of packages for each system, such as
# debian-12-x86_64 or el9-x86_64. If this is empty, the files of rdmafault_build are copied instead.
rdmafault_package_dir: ""
# This is the directory on the control node in which "make" has been run.
rdmafault_build: "{{ role_path }}/../../.."
# If this is empty, no module is installed or loaded. Otherwise, with rdmafault_package_dir, DKMS
# builds the module. Without rdmafault_package_dir, this file must be built for the host's kernel.
rdmafault_module: "{{ rdmafault_build }}/rdmafault.ko"
rdmafault_prefix: /opt/rdmafault
# These are installed only if a copied controller cannot start without them.
rdmafault_packages: >-
  {{ ['libdeflate', 'json-c', 'libmnl', 'ncurses-libs', 'libpcap', 'zlib'] if rdmafault_family == 'rpm'
     else ['libdeflate0', 'libjson-c5', 'libmnl0', 'libncursesw6', 'libpcap0.8', 'zlib1g'] }}

# With these options, Ansible gives up on a host that stops answering, and stops the others.
ansible_ssh_extra_args: -o ServerAliveInterval=5 -o ServerAliveCountMax=6
