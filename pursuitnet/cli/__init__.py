"""The commands train.py and evaluate.py."""
