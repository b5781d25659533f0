from clmin.cli.main import main

main()
