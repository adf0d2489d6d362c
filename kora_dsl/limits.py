"""The sizes past which Kora refuses. `docs/limits.md` lists them for users."""

SOURCE_BYTES = 32_000_000
RULES = 100_000
FEATURES = 20_000
CLASSES = 1_000
CATEGORIES = 30_000  # listed for one feature
GRADES = 250  # of one feature
RULE_LENGTH = 6  # of a mined rule
CONDITIONS = 100  # in a written rule
FORMULA_SIZE = 200  # the terms and operators of one formula
WINDOW = 65_536  # samples
SMOOTH = 100  # windows
BUDGET = 3_000  # of weighted rules, whose time grows with its cube from there
METHOD_COUNT = 10_000  # any count in a `rules` block
POINTS = 1_000_000_000  # the largest score of one class, either sign
INTEGER_RANGE = (-(2**31) + 1, 2**31 - 1)  # int32_t, less the marker for a gap
SEARCH_CANDIDATES = 10**18  # conjunctions in a Kora search
SEARCH_CELLS = 10**10  # rows times conditions in a Kora search
