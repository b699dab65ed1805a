from gputree.cli import main

main()
