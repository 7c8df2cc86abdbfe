"""Test a run, a paper or recorded tracks: `python evaluate.py --help`."""

from pursuitnet.cli.evaluate import main

if __name__ == "__main__":
    main()
