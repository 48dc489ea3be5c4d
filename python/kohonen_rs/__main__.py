"""`python -m kohonen_rs` is the `kohonen` command."""

from kohonen_rs.cli import main

main(prog_name="kohonen")
