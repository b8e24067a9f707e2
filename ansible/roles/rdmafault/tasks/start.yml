# SPDX-License-Identifier: GPL-2.0
---
- name: Check that every host is ready
  ansible.builtin.assert:
    that: ansible_play_hosts | length == ansible_play_hosts_all | length
    fail_msg: "No host was started, because these hosts are not ready: {{ ansible_play_hosts_all | difference(ansible_play_hosts) | join(', ') }}"
    quiet: true

- name: Choose the start time and the seed
  ansible.builtin.set_fact:
    rdmafault_instant: "{{ now().timestamp() | int + rdmafault_lead | int }}"
    rdmafault_group_seed: "{{ rdmafault_seed | string or (rdmafault_dry_run.stdout_lines | last | from_json).seed }}"
  run_once: true

- name: Compute the run's time limit
  ansible.builtin.set_fact:
    rdmafault_limit: "{{ rdmafault_lead | int + rdmafault_grace | int +
                         (rdmafault_dry_run.stdout_lines | last | from_json).duration_ns // 1000000000 + 1 }}"

# The run survives the loss of the SSH connection, and the scenario's duration ends its rules.
- name: Start the scenario
  ansible.builtin.raw: >-
    {{ rdmafault_enter }} && trap '' HUP &&
    setsid --fork sh -c '"$@"; touch ended' sh
    timeout --signal KILL {{ rdmafault_limit | int + 120 }} sh -c 'echo $$ > pid; exec "$@"' sh
    {{ (rdmafault_run + ['--report', 'report.json', '--seed', rdmafault_group_seed | string,
                         '--start-at', '@' ~ rdmafault_instant] + rdmafault_tail)
       | map('quote') | join(' ') }} > report.log 2>&1 < /dev/null
