---
argument_specs:
  main:
    short_description: Make a Docker host fit for GPU sandboxes
    description: Each variable is an option of M(benchlease.confine.gpu_sandbox_host_setup), which has the details.
    author: The benchlease.confine maintainers
    options:
      gpu_sandbox_host_state:
        description: V(absent) switches CDI back where the role switched it on.
        type: str
        choices: [present, absent]
        default: present
      gpu_sandbox_host_cdi:
        description: Switch CDI on in the Docker daemon.
        type: bool
        default: true
      gpu_sandbox_host_may_stop_containers:
        description: Restart the daemon even if that stops containers.
        type: bool
        default: false
      gpu_sandbox_host_daemon_config:
        description: The daemon's configuration file.
        type: path
        default: /etc/docker/daemon.json
      gpu_sandbox_host_packages:
        description: By the name that Python imports, the package that provides it.
        type: dict
        default: {docker: python3-docker, yaml: python3-yaml}
