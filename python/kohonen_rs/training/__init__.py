"""The loops over epochs that the estimators share. The core does all that runs per row."""
