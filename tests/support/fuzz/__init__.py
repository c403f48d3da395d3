"""Coverage-guided fuzzing with atheris: `make fuzz`. Turn each failing input into a regression test."""
