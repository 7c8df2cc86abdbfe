defaults:
  - /schema/RegularPrey@_here_
  - _self_

dims: ${arena.dims}
steps: ${arena.steps}
