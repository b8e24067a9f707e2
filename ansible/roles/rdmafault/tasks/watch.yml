# SPDX-License-Identifier: GPL-2.0
#
# One round of waiting. Hosts learn of each other only between tasks, so the wait
# is cut into rounds; into 50 at most, because each includes the next.
---
- name: Wait for the scenario to end
  ansible.builtin.wait_for:
    path: "{{ rdmafault_folder.path }}/ended"
    timeout: "{{ [5, rdmafault_limit | int // 50 + 1] | max }}"
  register: rdmafault_round
  failed_when: false

- name: Note whether it has, or has had its time
  ansible.builtin.set_fact:
    rdmafault_over: "{{ rdmafault_round.state is defined or
                        now().timestamp() > rdmafault_instant | int + rdmafault_limit | int }}"

# The faults may be what took a host down, so the loss of one stops the rest.
- name: Go on while every host answers
  ansible.builtin.include_tasks: watch.yml
  when:
    - ansible_play_hosts | length == ansible_play_hosts_all | length
    - ansible_play_hosts | map('extract', hostvars, 'rdmafault_over') | reject | list | length > 0
