from sembus._cli import main

main()
