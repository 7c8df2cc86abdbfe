defaults:
  - /schema/MeanDistance@_here_
