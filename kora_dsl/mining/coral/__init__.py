"""`rules coral`: for each class, a covering set of boxes. `docs/miners/coral.md` has its terms."""
