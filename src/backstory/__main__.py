from backstory.cli.app import main

main()
