"""`rules weighted`: short conjunctions with fitted integer points. `docs/weighted.md` explains the method."""
