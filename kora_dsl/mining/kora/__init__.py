"""`rules kora`: an exhaustive search for sufficient conjunctions. `docs/kora.md` defines the result."""
