# A service with no isolation, as the agent's own user. It also runs under a user's systemd.
job "clock" {
  group "clock" {
    task "clock" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "while date '+%T hello from ${NOMAD_ALLOC_NAME}'; do sleep 1; done"]
      }

      kill_signal = "SIGTERM"
    }
  }
}
