# Runs inside every new root file system.

# Each node is given its own name and machine ID when it boots.
rm -f /etc/hostname /var/lib/dbus/machine-id
: >/etc/machine-id
: >/etc/resolv.conf
printf '127.0.0.1 localhost\n::1 localhost\n' >/etc/hosts

# Packages start their services, as on a real machine.
rm -f /usr/sbin/policy-rc.d

mkdir -p /var/log/journal /etc/systemd/journald.conf.d
printf '[Journal]\nStorage=persistent\nRateLimitIntervalSec=0\n' >/etc/systemd/journald.conf.d/testbed.conf

# Nothing should start by the clock during a test, or wait for a login.
for unit in apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer \
	e2scrub_reap.service fstrim.timer systemd-timesyncd.service \
	getty.target console-getty.service serial-getty@.service; do
	ln -sf /dev/null "/etc/systemd/system/$unit"
done

# Spares every first boot the rebuilding of caches.
touch /etc/.updated /var/.updated
