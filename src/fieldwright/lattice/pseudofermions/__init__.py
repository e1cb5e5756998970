"""Dynamical quarks: their determinants as actions for the HMC."""
