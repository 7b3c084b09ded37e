"""NUTS through CmdStan: installing it, assembling and compiling the program, and running it."""
