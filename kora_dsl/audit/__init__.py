"""The tools that judge, explain, compare and verify a model."""
