defaults:
  - /schema/StochasticPrey@_here_
  - _self_

dims: ${arena.dims}
steps: ${arena.steps}
