defaults:
  - /schema/RecordedPrey@_here_
  - _self_

dims: ${arena.dims}
