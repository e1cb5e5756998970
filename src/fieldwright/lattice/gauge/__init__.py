"""Gauge groups and fields of links, with their observables, smearing and flow."""
