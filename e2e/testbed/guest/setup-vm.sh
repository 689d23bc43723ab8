# Runs inside a virtual machine's root file system, after setup.sh.

# The hardware never varies, so four modules stand in for udev and a full
# initramfs, which take most of an emulated boot.
kernel=$(ls /lib/modules)
mktirfs -o /boot/initrd -m no -M no --include-modules=virtio_pci,virtio_blk,virtio_console,ext4 "$kernel"
cp "/boot/vmlinuz-$kernel" /boot/kernel

# Every unit costs a noticeable part of a second.
for unit in dev-hugepages.mount sys-kernel-debug.mount sys-kernel-tracing.mount \
	proc-sys-fs-binfmt_misc.automount systemd-binfmt.service kmod-static-nodes.service \
	modprobe@.service systemd-modules-load.service systemd-pstore.service systemd-random-seed.service; do
	ln -sf /dev/null "/etc/systemd/system/$unit"
done

ln -s ../testbed-commands.service /etc/systemd/system/sysinit.target.wants/
