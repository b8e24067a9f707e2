# SPDX-License-Identifier: GPL-2.0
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
# Without a command, no host starts if a rule would hit no QP on one of them.
# Set this to false if the workload connects only after the scenario has begun.
rdmafault_require_qps: true

# Ansible has this many seconds to reach every host. A host that is reached too late does not start.
rdmafault_lead: "{{ 10 + (ansible_play_hosts_all | length) // ansible_forks * 3 }}"
# The command may keep running for this many seconds after the scenario's duration.
rdmafault_grace: 300
# This directory on the control node gets report.json, junit.xml, and per-host/HOST.json and .log.
rdmafault_reports: "{{ lookup('env', 'PWD') }}/rdmafault-reports"

# If this is false, the controller must already be installed in rdmafault_prefix.
rdmafault_install: true
# This is the directory on the control node in which "make" has been run.
rdmafault_build: "{{ role_path }}/../../.."
# The module must be built for the host's kernel. If this is empty, no module is copied or loaded.
rdmafault_module: "{{ rdmafault_build }}/rdmafault.ko"
rdmafault_prefix: /opt/rdmafault
# These are installed only if the controller cannot start without them. The names are Debian 12's.
rdmafault_packages: [libdeflate0, libjson-c5, libmnl0, libncursesw6, libpcap0.8, zlib1g]

# With these options, Ansible gives up on a host that stops answering, and stops the others.
ansible_ssh_extra_args: -o ServerAliveInterval=5 -o ServerAliveCountMax=6
