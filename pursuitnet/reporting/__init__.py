"""Results, verdicts, the plot style and HTML reports. Each figure is drawn from one table."""
