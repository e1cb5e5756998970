"""Cross sections and events: from a process with labels, beams and cuts to an LHE file."""
