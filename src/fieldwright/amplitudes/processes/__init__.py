"""Processes in MadGraph's notation, their subprocesses, and their off-shell currents."""
