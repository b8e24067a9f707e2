# SPDX-License-Identifier: GPL-2.0
---
# A name from the catalogue, or the path of a file on the control node: that has a '/' or a '.'.
rdmafault_scenario: ""
# These three may differ from host to host. The command is a line for sh, run in a
# temporary folder.
rdmafault_parameters: {}
rdmafault_selectors: ""
rdmafault_command: ""
# To replay a run. Else the file's seed, or one random seed for the whole group.
rdmafault_seed: ""
rdmafault_no_faults: false
# With no command, a host on which a rule would hit nothing now keeps every host from starting.
# Switch this off if the workload connects only after the scenario has begun.
rdmafault_require_qps: true

# Seconds for reaching every host before the common start. A host that is late does not start.
rdmafault_lead: "{{ 10 + (ansible_play_hosts_all | length) // ansible_forks * 3 }}"
# Seconds that a command may run on after the scenario's duration.
rdmafault_grace: 300
# On the control node. It gets report.json, junit.xml, and per-host/HOST.json and .log.
rdmafault_reports: "{{ lookup('env', 'PWD') }}/rdmafault-reports"

# Whether to install. If not, the controller must be in rdmafault_prefix already.
rdmafault_install: true
# Where "make" has been run, on the control node.
rdmafault_build: "{{ role_path }}/../../.."
# Built for the host's kernel. If this is empty, no module is copied or loaded.
rdmafault_module: "{{ rdmafault_build }}/rdmafault.ko"
rdmafault_prefix: /opt/rdmafault
# Installed only where the controller cannot start without them. These are Debian 12's names.
rdmafault_packages: [libdeflate0, libjson-c5, libmnl0, libncursesw6, libpcap0.8, zlib1g]

# So that a host that goes silent is given up, and the others are stopped.
ansible_ssh_extra_args: -o ServerAliveInterval=5 -o ServerAliveCountMax=6
