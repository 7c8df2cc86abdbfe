defaults:
  - /schema/DirectPursuer@_here_
