from ovtorch.cli import main

main()
