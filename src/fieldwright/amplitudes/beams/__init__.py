"""The beams, their parton densities and the running strong coupling."""
