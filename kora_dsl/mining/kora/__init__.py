"""`rules kora`: an exhaustive search for sufficient conjunctions. `docs/miners/kora.md` has its terms."""
