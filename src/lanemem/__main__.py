from lanemem.cli.main import main

main()
