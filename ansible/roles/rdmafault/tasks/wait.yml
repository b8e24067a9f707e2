# SPDX-License-Identifier: GPL-2.0
#
# This is one round of waiting. Ansible notices a lost host only between tasks, so the wait
# is split into rounds. There are at most 50, because each round includes the next.
---
- name: Wait for the scenario to end
  ansible.builtin.raw: >-
    {{ rdmafault_enter }} && timeout {{ [5, rdmafault_limit | int // 50 + 1] | max }}
    sh -c 'until [ -e ended ]; do sleep 0.5; done'
  register: rdmafault_round
  changed_when: false
  failed_when: rdmafault_round.rc not in [0, 124]

- name: Record whether the scenario has ended or timed out
  ansible.builtin.set_fact:
    rdmafault_over: "{{ rdmafault_round.rc == 0 or
                        now().timestamp() > rdmafault_instant | int + rdmafault_limit | int }}"

# The faults may have taken a host down, so the loss of one host stops the others.
- name: Keep waiting while every host answers
  ansible.builtin.include_tasks: wait.yml
  when:
    - ansible_play_hosts | length == ansible_play_hosts_all | length
    - ansible_play_hosts | map('extract', hostvars) | selectattr('rdmafault_over', 'undefined') | list == []
    - ansible_play_hosts | map('extract', hostvars) | selectattr('rdmafault_over', 'false') | list | length > 0
