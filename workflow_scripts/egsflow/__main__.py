from egsflow.cli.main import main

main(prog_name="egsflow")
