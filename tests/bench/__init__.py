"""Shoal beside its peers. Start it with tests/bench/run; docs/benchmark.md has the method.

workloads/    the work, and the layers of its networks in each framework
drivers.py    how each framework runs a step
peer.py       the process in which a driver runs
residents.py  starts, stops and asks those processes
engines.py    Shoal as a command, and the graph that it runs
rows.py       one row: the engines' turns, the check of their answers, and the floor
costs.py      the first step, memory and the start
report.py     the tables and the verdict
compare.py    the command line
"""
