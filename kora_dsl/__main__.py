from kora_dsl.cli.main import run_program

run_program()
