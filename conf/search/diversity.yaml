defaults:
  - /schema/Diversity@_here_
