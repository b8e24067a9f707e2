# SPDX-License-Identifier: GPL-2.0
#
# One round of waiting. Hosts learn of each other only between tasks, so the wait
# is cut into rounds; into 50 at most, because each includes the next.
---
- name: Wait for the scenario to end
  ansible.builtin.raw: >-
    {{ rdmafault_enter }} && timeout {{ [5, rdmafault_limit | int // 50 + 1] | max }}
    sh -c 'until [ -e ended ]; do sleep 0.5; done'
  register: rdmafault_round
  changed_when: false
  failed_when: rdmafault_round.rc not in [0, 124]

- name: Note whether it has, or has had its time
  ansible.builtin.set_fact:
    rdmafault_over: "{{ rdmafault_round.rc == 0 or
                        now().timestamp() > rdmafault_instant | int + rdmafault_limit | int }}"

# The faults may be what took a host down, so the loss of one stops the rest.
- name: Go on while every host answers
  ansible.builtin.include_tasks: watch.yml
  when:
    - ansible_play_hosts | length == ansible_play_hosts_all | length
    - ansible_play_hosts | map('extract', hostvars) | selectattr('rdmafault_over', 'undefined') | list == []
    - ansible_play_hosts | map('extract', hostvars) | selectattr('rdmafault_over', 'false') | list | length > 0
