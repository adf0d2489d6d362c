"""From samples to windows, and the choice of their features."""
