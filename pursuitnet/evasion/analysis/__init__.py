"""Measurements of evolved evaders, and verdicts on the claims of Ficici and Pollack (1999)."""
