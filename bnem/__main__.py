from bnem.cli.process import main

main()
