---
- name: Find out what each host offers, and draft its variables
  hosts: all
  gather_facts: false
  vars_files: [vars/results.yml]
  vars:
    drafts: "{{ [lookup('env', 'PWD'), benchlease_drafts | default('host_vars.draft') | expanduser] | path_join }}"
  tasks:
    - name: Ask the hosts
      ansible.builtin.import_tasks: tasks/look.yml

    - name: Draft on the control node
      delegate_to: localhost
      vars:
        ansible_become: false
      block:
        - name: Make the directory of drafts
          ansible.builtin.file:
            path: "{{ drafts }}"
            state: directory
          run_once: true  # noqa: run-once[task] risky-file-permissions

        - name: Write each draft that isn't there yet
          ansible.builtin.template:
            src: draft.yml.j2
            dest: "{{ drafts }}/{{ inventory_hostname }}.yml"
            force: false
            mode: "0644"
          when: benchlease_info.suggested_targets is defined

    - name: Print the table
      ansible.builtin.debug:
        msg: "{{ benchlease_results | benchlease.confine.fitness_table + ['', 'The drafts are in ' ~ drafts] }}"
      run_once: true  # noqa: run-once[task]
