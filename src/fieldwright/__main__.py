from fieldwright.cli import main

main()
