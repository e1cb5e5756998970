"""The integration of a cross section, unweighted events, and their Les Houches file."""
