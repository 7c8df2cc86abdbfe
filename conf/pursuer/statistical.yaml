defaults:
  - /schema/StatisticalPursuer@_here_
