from recordsmith._cli import main

main()
