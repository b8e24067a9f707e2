# SPDX-License-Identifier: GPL-2.0
# These tasks change nothing on a host.
---
- name: Require a scenario
  ansible.builtin.assert:
    that: rdmafault_scenario | length > 0
    fail_msg: Set rdmafault_scenario to a name from the catalogue, or to a file.
    quiet: true

- name: Check the limits
  ansible.builtin.assert:
    that: rdmafault_bad_limits | length == 0
    fail_msg: "{{ rdmafault_bad_limits | join(' ') }}"
    quiet: true

- name: Require a worker for each host
  ansible.builtin.assert:
    that:
      - ansible_forks >= ansible_play_hosts_all | length
      - ansible_play_batch == ansible_play_hosts
    fail_msg: >-
      Each host needs its own heartbeat. Give --forks {{ ansible_play_hosts_all | length }},
      and use rdmafault_max_hosts instead of 'serial'.
    quiet: true
  run_once: true

- name: Find out each host's system
  ansible.builtin.raw: sh -c {{ lookup('file', 'identify.sh') | quote }}
  register: rdmafault_identity
  changed_when: false
  check_mode: false

- name: Find each host's packages
  ansible.builtin.assert:
    that: rdmafault_found_packages | map('length') | unique | list == [1]
    fail_msg: >-
      This host needs exactly one .{{ rdmafault_family }} file of each of
      {{ rdmafault_package_names | join(' and ') }} in {{ rdmafault_host_package_dir }}.
      That directory has {{ rdmafault_found_packages | flatten | map('basename') | join(', ') or 'none' }}.
    quiet: true
  when: rdmafault_method == 'packages'

- name: Record which hosts get faults
  ansible.builtin.set_fact:
    rdmafault_is_target: "{{ not rdmafault_peer_only | bool }}"

- name: Check that every host is ready
  ansible.builtin.assert:
    that: ansible_play_hosts == ansible_play_hosts_all and rdmafault_targets | length > 0
    fail_msg: >-
      No host was started, because
      {{ 'every host has rdmafault_peer_only' if ansible_play_hosts == ansible_play_hosts_all else
         'these hosts are not ready: ' ~ ansible_play_hosts_all | difference(ansible_play_hosts) | join(', ') }}.
    quiet: true
  run_once: true

- name: Divide the hosts into batches
  ansible.builtin.set_fact:
    rdmafault_run_id: "{{ (10 ** 15) | random }}"
    rdmafault_batches: >-
      {{ [rdmafault_targets[:rdmafault_first | int]] | select | list
         + rdmafault_targets[rdmafault_first | int:] | batch(rdmafault_cap | int) | list }}
  vars:
    rdmafault_cap: >-
      {{ [1, (rdmafault_targets | length) * (rdmafault_max_hosts[:-1] | int) // 100] | max
         if '%' in rdmafault_max_hosts | string else rdmafault_max_hosts }}
    rdmafault_first: "{{ [rdmafault_canary | int, rdmafault_cap | int] | min }}"
  run_once: true

- name: Show the batches
  ansible.builtin.debug:
    msg: "{{ rdmafault_batches | map('join', ', ') | list }}"
  run_once: true
