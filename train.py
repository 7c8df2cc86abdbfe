"""Train a shadower or evolve evaders: `python train.py --help`."""

from pursuitnet.cli.train import main

if __name__ == "__main__":
    main()
