"""Whole runs from an input file: gauge ensembles, and mesons on stored configurations."""
