from roofbench._cli import main

main()
