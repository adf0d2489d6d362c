"""What changed between two models: in their rules, around them, and in their decisions."""
