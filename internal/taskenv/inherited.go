package taskenv

import (
	"slices"
	"strings"
)

// What systemd tells the agent about the agent, and the credentials that Nomad also withholds.
var withheldPrefixes = []string{
	"NOTIFY_SOCKET=", "LISTEN_", "WATCHDOG_", "FDSTORE=", "MAINPID=", "MANAGERPID", "INVOCATION_ID=", "JOURNAL_STREAM=",
	"SYSTEMD_EXEC_PID=", "SERVICE_RESULT=", "EXIT_CODE=", "EXIT_STATUS=", "MEMORY_PRESSURE_", "CREDENTIALS_DIRECTORY=",
	"PWD=", "OLDPWD=", "NOMAD_", "HOLDFAST_",
	"CONSUL_TOKEN=", "CONSUL_HTTP_TOKEN=", "VAULT_TOKEN=", "CONSUL_LICENSE=", "VAULT_LICENSE=",
	"AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_SESSION_TOKEN=", "GOOGLE_APPLICATION_CREDENTIALS=",
}

// Inherited returns the part of the agent's environment that tasks start from.
func Inherited(environ []string) map[string]string {
	base := map[string]string{"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	for _, entry := range environ {
		if !slices.ContainsFunc(withheldPrefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) }) {
			name, value, _ := strings.Cut(entry, "=")
			base[name] = value
		}
	}
	return base
}
