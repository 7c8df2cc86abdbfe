defaults:
  - /schema/EvolvedPrey@_here_
  - _self_

steps: ${arena.steps}
