# SPDX-License-Identifier: GPL-2.0
---
# On SIGTERM, the controller removes its rules and reports. On SIGKILL, the kernel removes them.
- name: Stop the scenario and remove its rules
  ansible.builtin.raw: >-
    {{ rdmafault_enter }} && for signal in TERM KILL; do
    [ -e pid ] && [ ! -e ended ] || break;
    pkill --signal $signal --echo --pidfile pid --exact rdmafault;
    timeout 60 sh -c 'until [ -e ended ]; do sleep 0.2; done';
    done; true
  register: rdmafault_disarm
  changed_when: rdmafault_disarm.stdout | trim | length > 0

- name: Fetch the report and the end of the log
  ansible.builtin.raw: >-
    {{ rdmafault_enter }} && tail -c 16M report.{{ item }} 2> /dev/null | base64 -w 0
  loop: [json, log]
  register: rdmafault_fetched
  changed_when: false

- name: Save the report and the log on the control node
  ansible.builtin.shell:
    cmd: >-
      mkdir -p {{ rdmafault_reports | quote }}/per-host &&
      base64 -d > {{ rdmafault_reports | quote }}/per-host/{{ inventory_hostname | quote }}.{{ item.item }}
    stdin: "{{ item.stdout_lines | last }}"
  loop: "{{ rdmafault_fetched.results | selectattr('stdout') | list }}"
  loop_control:
    label: "{{ item.item }}"
  delegate_to: localhost
  become: false

- name: Remove the temporary directory
  ansible.builtin.raw: rm -rf {{ rdmafault_mktemp.stdout_lines | last | quote }}

- name: Compute the verdict on the control node
  delegate_to: localhost
  become: false
  run_once: true
  block:
    - name: Create the report directory
      ansible.builtin.file:
        path: "{{ rdmafault_reports }}/per-host"
        state: directory
        mode: "0755"

    - name: Merge the reports
      ansible.builtin.command:
        argv: >-
          {{ rdmafault_merge
             + ([rdmafault_reports ~ '/per-host/'] | product(ansible_play_hosts_all, ['.json'])
                | map('join') | select('file') | list) }}
      register: rdmafault_verdict
      changed_when: true
      failed_when: rdmafault_verdict.rc not in [0, 3]

    - name: Show the verdict
      ansible.builtin.debug:
        msg: "{{ rdmafault_verdict.stdout_lines }}"
      failed_when: rdmafault_verdict.rc != 0
