# A nightly batch job. Try it now with: holdfast job periodic force -wait report
job "report" {
  type = "batch"

  periodic {
    crons            = ["30 3 * * *"]
    prohibit_overlap = true
  }

  group "report" {
    task "disk" {
      driver = "raw_exec"

      config {
        command = "df"
        args    = ["-h", "/"]
      }

      resources {
        memory = 32
      }
    }
  }
}
