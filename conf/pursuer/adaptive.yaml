defaults:
  - /schema/AdaptivePursuer@_here_
