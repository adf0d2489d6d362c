"""The code that turns a stream of samples into the statistics that the rules read."""
