"""What every job needs: argument checks, atomic writes, progress bars and the BLAS limit."""
