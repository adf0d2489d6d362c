"""Decides which rows are independent, and so how much evidence a table holds and how to hold some out.

An observation is one independent draw. Equal rows are several if chance would repeat them, and one if they
are copies. A weight is a number of draws in a tally, and otherwise adds no evidence. The observations of one
cluster, which is a group or a stretch of time, depend on each other. Nothing here depends on the rows' order.
"""

from kora_dsl.table.observations.copies import Codes, Floats, Indices
from kora_dsl.table.observations.counting import observe
from kora_dsl.table.observations.distinct_rows import Fold, Observations

__all__ = ["Codes", "Floats", "Fold", "Indices", "Observations", "observe"]
