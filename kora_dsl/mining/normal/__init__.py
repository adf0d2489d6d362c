"""Learns what rows usually look like: `rules normal`, and `vote { unfamiliar }`."""
