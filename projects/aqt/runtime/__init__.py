"""What a program needs of the machine and of the libraries under it."""
