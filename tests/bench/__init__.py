"""Shoal beside TensorFlow, JAX and PyTorch. Start it with tests/bench/run.

workloads/  the work, written for each framework
peer.py     one peer's run of one workload, as a process of its own
engines.py  starts a peer or Shoal, and reads back its time and answers
compare.py  the command line, the check of the answers, and the table
"""
