"""Linear operators on fields, and Krylov solvers for them. Nothing here knows of QCD."""
