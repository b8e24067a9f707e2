# SPDX-License-Identifier: GPL-2.0
---
- name: Install, run the batches, and restore the hosts
  rdmafault_fleet:
    id: "{{ rdmafault_run_id }}"
    host: "{{ inventory_hostname }}"
    hosts: "{{ ansible_play_hosts_all }}"
    batches: "{{ rdmafault_batches }}"
    is_peer: "{{ rdmafault_argv | length > 0 and (rdmafault_command_everywhere | bool or rdmafault_peer_only | bool) }}"
    seed: "{{ rdmafault_seed | string }}"
    lead: "{{ rdmafault_lead | int }}"
    grace: "{{ rdmafault_grace | int }}"
    pause: "{{ rdmafault_pause | int }}"
    reports: "{{ rdmafault_report_dir }}"
    control_health:
      command: "{{ rdmafault_control_health_command | string }}"
      directory: "{{ rdmafault_pwd }}"
      interval: "{{ rdmafault_health_interval }}"
      timeout: "{{ rdmafault_health_timeout }}"
    # These are copied to the guard's directory, under these names.
    files: "{{ rdmafault_installed_files | combine(rdmafault_scenario_file) }}"
    # These become the guard's variables.
    settings:
      method: "{{ rdmafault_method }}"
      family: "{{ rdmafault_family }}"
      prefix: "{{ rdmafault_prefix }}"
      libraries: "{{ [rdmafault_packages] | flatten }}"
      with_module: "{{ rdmafault_method != '' and rdmafault_module | length > 0 }}"
      keep_installed: "{{ rdmafault_keep_installed | bool }}"
      controller: "{{ '/usr/bin' if rdmafault_method == 'packages' else rdmafault_prefix }}/rdmafault"
      scenario: >-
        {{ (['/run/rdmafault-role.' ~ rdmafault_run_id ~ '/' ~ rdmafault_scenario_file | first]
            if rdmafault_scenario_file else [rdmafault_scenario])
           + (['--set='] | product(rdmafault_parameters.items() | map('join', '=')) | map('join') | list)
           + ([rdmafault_selectors] if rdmafault_selectors else []) }}
      options: "{{ ['--host', inventory_hostname] + (['--no-faults'] if rdmafault_no_faults | bool else []) }}"
      command: "{{ rdmafault_argv }}"
      peer_only: "{{ rdmafault_peer_only | bool }}"
      require_qps: "{{ rdmafault_require_qps | bool }}"
      health_command: "{{ rdmafault_health_command | string }}"
      health_interval: "{{ rdmafault_health_interval }}"
      health_timeout: "{{ rdmafault_health_timeout }}"
      heartbeat_timeout: "{{ rdmafault_heartbeat_timeout }}"
