# SPDX-License-Identifier: GPL-2.0
---
- name: Start on every host or on none
  ansible.builtin.assert:
    that: ansible_play_hosts | length == ansible_play_hosts_all | length
    fail_msg: "Not ready: {{ ansible_play_hosts_all | difference(ansible_play_hosts) | join(', ') }}"
    quiet: true

- name: Choose the instant and the seed
  ansible.builtin.set_fact:
    rdmafault_instant: "{{ now().timestamp() | int + rdmafault_lead | int }}"
    rdmafault_group_seed: "{{ rdmafault_seed | string or (rdmafault_dry_run.stdout | from_json).seed }}"
  run_once: true

- name: Note how long it may take
  ansible.builtin.set_fact:
    rdmafault_limit: "{{ rdmafault_lead | int + rdmafault_grace | int +
                         (rdmafault_dry_run.stdout | from_json).duration_ns // 1000000000 + 1 }}"

# It needs no connection from here on: the scenario's own deadline ends its rules.
- name: Start the scenario
  ansible.builtin.shell:
    cmd: >-
      sh -c 'echo $$ > pid; exec "$@"' sh
      {{ (rdmafault_run + ['--report', 'report.json', '--seed', rdmafault_group_seed | string,
                           '--start-at', '@' ~ rdmafault_instant] + rdmafault_tail)
         | map('quote') | join(' ') }} > report.log 2>&1 < /dev/null;
      touch ended
    chdir: "{{ rdmafault_folder.path }}"
  async: "{{ rdmafault_limit | int + 120 }}"
  poll: 0
  vars:
    ansible_async_dir: "{{ rdmafault_folder.path }}/async"
  changed_when: true
