"""The input of a simulation of events, MadGraph's run cards, and what they stand for."""
