---
gpu_sandbox_host_state: present
gpu_sandbox_host_cdi: true
gpu_sandbox_host_may_stop_containers: false
gpu_sandbox_host_daemon_config: /etc/docker/daemon.json
gpu_sandbox_host_packages:
  docker: python3-docker
  yaml: python3-yaml
