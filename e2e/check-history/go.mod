module staffa/e2e/check-history

go 1.25.0

require github.com/anishathalye/porcupine v1.3.1
