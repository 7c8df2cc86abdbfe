defaults:
  - /schema/SyntheticHoverfly@_here_
  - _self_

dims: ${arena.dims}
