"""How unpredictable the turns of recorded animals are, per track and per group."""
