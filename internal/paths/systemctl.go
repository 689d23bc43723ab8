package paths

// Systemctl is the command that reaches the instance's systemd.
func (i Instance) Systemctl() string {
	if i.User {
		return "systemctl --user"
	}
	return "systemctl"
}
