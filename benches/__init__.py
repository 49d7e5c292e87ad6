"""Hyperspan beside its peers, in one run. `make bench` starts it."""
