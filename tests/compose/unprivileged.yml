# For an engine that lacks a capability itself, as in some CI sandboxes. Docker 20.10 cannot start a
# privileged container there, because it asks for all of them. This asks only for what the node uses.
services:
  kubernetes:
    privileged: false
    cap_add: [NET_ADMIN, SYS_ADMIN, SYS_PTRACE, SYSLOG]
    security_opt: [apparmor=unconfined, seccomp=unconfined, systempaths=unconfined]
    devices: ["/dev/kmsg:/dev/kmsg:r"]
    # A privileged container finds its own cgroups writable.
    entrypoint:
      - sh
      - -ec
      - |
        for group in $$(findmnt -rno TARGET -t cgroup,cgroup2); do mount -o remount,bind,rw "$$group"; done
        exec node-boot
