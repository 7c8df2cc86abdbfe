"""Evaluation of shadowers on held-out prey, and tests of Anderson and McOwan's claims."""
