"""Einstein's equations at one point, in index notation. Nothing here knows of a grid."""
