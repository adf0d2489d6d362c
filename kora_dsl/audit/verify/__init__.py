"""Builds and runs a model's generated code, and compares its answers with the reference evaluator's."""
