"""The input and output files of AMSS-NCKU."""
