name: holdfast
arch: ${ARCH}
version: ${VERSION}
section: admin
priority: optional
maintainer: The holdfast maintainers <maintainers@holdfast.invalid>
description: |-
  Run Nomad job files in systemd scopes
  holdfast is a node agent that runs each task in a transient systemd scope.
  It can be restarted, upgraded or killed without disturbing a task.
contents:
  - {src: "build/${ARCH}/holdfast", dst: /usr/bin/holdfast, expand: true}
  - {src: "build/${ARCH}/holdfast-keeper", dst: /usr/libexec/holdfast/holdfast-keeper, expand: true}
  - {src: "build/${ARCH}/holdfast-pause", dst: /usr/libexec/holdfast/holdfast-pause, expand: true}
  - {src: packaging/systemd/*.service, dst: /usr/lib/systemd/system/, file_info: {mode: 0644}}
  - {src: packaging/systemd/sysusers.conf, dst: /usr/lib/sysusers.d/holdfast.conf, file_info: {mode: 0644}}
  - {src: packaging/needrestart.conf, dst: /etc/needrestart/conf.d/holdfast.conf, type: config|noreplace, file_info: {mode: 0644}}
  - {dst: /etc/holdfast, type: dir, file_info: {mode: 0755}}
  - {src: README.md, dst: /usr/share/doc/holdfast/README.md, file_info: {mode: 0644}}
  - {src: docs/*.md, dst: /usr/share/doc/holdfast/docs/, file_info: {mode: 0644}}
  - {src: examples/*.hcl, dst: /usr/share/doc/holdfast/examples/, file_info: {mode: 0644}}
overrides:
  deb:
    depends: [systemd (>= 247), init-system-helpers (>= 1.52)]
    scripts:
      postinstall: packaging/scripts/deb-postinst
      preremove: packaging/scripts/deb-prerm
      postremove: packaging/scripts/deb-postrm
