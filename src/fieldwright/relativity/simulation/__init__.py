"""A whole evolution, from a checked input to the files of its output folder."""
