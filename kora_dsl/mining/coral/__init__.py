"""`rules coral`: for each class, a covering set of boxes. `docs/coral.md` describes the method."""
