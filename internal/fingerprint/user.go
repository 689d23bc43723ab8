package fingerprint

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
)

// UserAttribute names the user of an agent that is not root. Other nodes lack it.
const UserAttribute = "holdfast.user"

// lingerDir is where logind notes the users whose systemd outlives their logins.
const lingerDir = "/var/lib/systemd/linger"

// agentUser returns the name of the agent's user, or "" for root.
func agentUser() string {
	if os.Geteuid() == 0 {
		return ""
	}
	if own, err := user.Current(); err == nil {
		return own.Username
	}
	return cmp.Or(os.Getenv("USER"), strconv.Itoa(os.Geteuid()))
}

// LingerWarnings says so if the tasks would end with their user's last login. It looks anew at each call.
func LingerWarnings() []string {
	name := agentUser()
	if name == "" {
		return nil
	}
	if _, err := os.Stat(filepath.Join(lingerDir, name)); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return []string{fmt.Sprintf("tasks stop when %s logs out, and do not start at boot; to keep them running, run: loginctl enable-linger %[1]s", name)}
}
