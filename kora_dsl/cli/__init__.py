"""The `kora` command: arguments in, text out."""
