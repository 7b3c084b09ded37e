from glmsim.commands import main

if __name__ == "__main__":
    main(prog_name="glmsim")
