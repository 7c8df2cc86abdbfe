defaults:
  - /schema/Truncation@_here_
