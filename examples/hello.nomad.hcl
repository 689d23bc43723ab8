# A service in its own namespaces, as user nobody.
job "hello" {
  group "hello" {
    task "clock" {
      driver = "exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "while date '+%T hello from ${NOMAD_ALLOC_NAME}'; do sleep 1; done"]
      }

      kill_signal = "SIGTERM"
    }
  }
}
