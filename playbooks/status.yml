---
- name: Show the fleet's leases
  hosts: all
  gather_facts: false
  vars_files: [vars/results.yml]
  tasks:
    - name: Ask the benches
      ansible.builtin.import_tasks: tasks/look.yml

    - name: Report on the control node
      run_once: true  # noqa: run-once[task]
      delegate_to: localhost
      vars:
        ansible_become: false
      block:
        - name: Write the page
          ansible.builtin.copy:
            content: "{{ benchlease_results | benchlease.confine.fleet_page }}"
            dest: "{{ [lookup('env', 'PWD'), benchlease_page | expanduser] | path_join }}"
            mode: "0644"
          when: benchlease_page is defined

        - name: Print the table
          ansible.builtin.debug:
            msg: "{{ benchlease_results | benchlease.confine.fleet_table }}"
