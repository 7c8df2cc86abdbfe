defaults:
  - /schema/WorstOrder@_here_
