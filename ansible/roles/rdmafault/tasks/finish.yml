# SPDX-License-Identifier: GPL-2.0
---
# At SIGTERM the controller disarms and reports. At SIGKILL the kernel disarms for it.
- name: Disarm
  ansible.builtin.shell:
    cmd: |
      for signal in TERM KILL; do
        [ -e pid ] && [ ! -e ended ] || break
        pkill --signal $signal --echo --pidfile pid --exact rdmafault
        timeout 60 sh -c 'until [ -e ended ]; do sleep 0.1; done'
      done
      true
    chdir: "{{ rdmafault_folder.path }}"
  register: rdmafault_disarm
  changed_when: rdmafault_disarm.stdout | length > 0

- name: Fetch the report and the output
  ansible.builtin.fetch:
    src: "{{ rdmafault_folder.path }}/report.{{ item }}"
    dest: "{{ rdmafault_reports }}/per-host/{{ inventory_hostname }}.{{ item }}"
    flat: true
    fail_on_missing: false
  loop: [json, log]

- name: Remove the run's folder
  ansible.builtin.file:
    path: "{{ rdmafault_folder.path }}"
    state: absent

- name: Give the verdict, on the control node
  delegate_to: localhost
  become: false
  run_once: true
  block:
    - name: Make the reports' folder
      ansible.builtin.file:
        path: "{{ rdmafault_reports }}/per-host"
        state: directory
        mode: "0755"

    - name: Merge the reports
      ansible.builtin.command:
        argv: >-
          {{ [rdmafault_build ~ '/userspace/rdmafault', 'scenario', 'report',
              '--hosts', ansible_play_hosts_all | join(','),
              '--report', rdmafault_reports ~ '/report.json',
              '--junit', rdmafault_reports ~ '/junit.xml']
             + ([rdmafault_reports ~ '/per-host/'] | product(ansible_play_hosts_all, ['.json'])
                | map('join') | select('file') | list) }}
      register: rdmafault_verdict
      changed_when: true
      failed_when: rdmafault_verdict.rc not in [0, 3]

    - name: Show the verdict
      ansible.builtin.debug:
        msg: "{{ rdmafault_verdict.stdout_lines }}"
      failed_when: rdmafault_verdict.rc != 0
